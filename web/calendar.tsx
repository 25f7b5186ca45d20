import type { JSX } from "preact";
import { groupBy } from "../src/collections.ts";
import type { Calendar, CalendarDay, StepSummary } from "../src/server/api/shapes.ts";
import { Badge, Badges, count, SIGNS } from "./parts.tsx";
import { hrefOf, type Route } from "./route.ts";

const DATES = Array.from({ length: 31 }, (_, at) => at + 1);

/** Arrows move between days, so a calendar is one stop for the Tab key. */
function moveFocus(event: KeyboardEvent): void {
  const cell = event.target as HTMLElement;
  const cells = [...(event.currentTarget as HTMLElement).querySelectorAll<HTMLElement>("a")];
  const sameDate = cells.filter((other) => other.dataset.date === cell.dataset.date);
  const move = { ArrowLeft: [cells, -1], ArrowRight: [cells, 1], ArrowUp: [sameDate, -1], ArrowDown: [sameDate, 1] }[
    event.key
  ] as [HTMLElement[], number] | undefined;
  if (move === undefined) return;
  event.preventDefault();
  move[0][move[0].indexOf(cell) + move[1]]?.focus();
}

interface Props {
  readonly step: StepSummary;
  readonly calendar: Calendar["steps"][number] | undefined;
  readonly year: string;
  readonly route: Route;
}

/** A year of one step: a row for each month, and a cell for each day, however many intervals it has. */
export function StepCalendar({ step, calendar, year, route }: Props): JSX.Element {
  const days = calendar?.days.filter(({ day }) => day.startsWith(year)) ?? [];
  const base = { pipeline: route.pipeline, year: route.year, step: step.name };
  const isChosen = (day: CalendarDay): boolean =>
    route.step === step.name && (route.day === day.day || route.start === day.start);
  const stop = days.find(isChosen) ?? days.find(({ state }) => state !== "done") ?? days[0];
  const cell = (day: CalendarDay | undefined): JSX.Element | undefined => {
    if (day === undefined) return undefined;
    const label = `${step.name}, ${day.day}: ${day.state}${day.intervals > 1 ? ` (the worst of ${count(day.intervals, "interval")})` : ""}`;
    const href = hrefOf(day.intervals > 1 ? { ...base, day: day.day } : { ...base, start: day.start });
    return (
      <a
        class={`day ${day.state}`}
        href={href}
        title={label}
        aria-label={label}
        aria-current={isChosen(day)}
        data-date={day.day.slice(8)}
        tabIndex={day === stop ? 0 : -1}
      >
        {SIGNS[day.state]}
      </a>
    );
  };
  return (
    <section class="step" id={`step-${step.name}`}>
      <header>
        <h3>{step.name}</h3>
        <span class="quiet">
          {step.kind}
          {step.rows > 0 && `, ${count(step.rows, "row")} written`}
        </span>
        {step.lost > 0 && <span class="alarm">{count(step.lost, "row")} lost</span>}
        {calendar?.opening && (
          <a href={hrefOf({ ...base, start: "opening" })}>
            <Badge state={calendar.opening}>
              {step.isWhole ? `whole table: ${calendar.opening}` : "before the start"}
            </Badge>
          </a>
        )}
        {!step.isWhole && <Badges states={step.states} />}
      </header>
      {step.description !== null && <p class="quiet">{step.description}</p>}
      {days.length > 0 && (
        <table class="calendar" onKeyDown={moveFocus}>
          <tbody>
            <tr>
              <td />
              {DATES.map((date) => (
                <th scope="col" key={date}>
                  {date}
                </th>
              ))}
            </tr>
            {[...groupBy(days, ({ day }) => day.slice(0, 7))].map(([month, own]) => (
              <tr key={month}>
                <th scope="row">{new Date(month).toLocaleString("en-US", { month: "short", timeZone: "UTC" })}</th>
                {DATES.map((date) => (
                  <td key={date}>{cell(own.find(({ day }) => Number(day.slice(8)) === date))}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      )}
      {calendar !== undefined && days.length === 0 && !step.isWhole && (
        <p class="quiet">No interval of {year} is due.</p>
      )}
    </section>
  );
}
