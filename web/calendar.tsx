import type { JSX } from "preact";
import { groupBy } from "../src/collections.ts";
import type { Calendar, CalendarDay, PipelineSummary, StepSummary } from "../src/server/api/shapes.ts";
import { Badges, count, inPageWords, Name } from "./parts.tsx";
import { LookBadge, lookOf } from "./problems.tsx";
import { hrefOf, type Route, withoutInterval } from "./route.ts";
import { dayOf, useTimes } from "./times.ts";

const DATES = Array.from({ length: 31 }, (_, at) => at + 1);

/** Arrows move between days, so a calendar is one stop for the Tab key. */
export function moveFocus(event: KeyboardEvent): void {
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

interface DayProps {
  readonly day: CalendarDay;
  /** The view that it is in, with its step. */
  readonly base: Route;
  readonly isChosen: boolean;
  /** Whether the Tab key stops at it. */
  readonly isStop: boolean;
}

export function Day({ day, base, isChosen, isStop }: DayProps): JSX.Element {
  const look = lookOf(day);
  const label = `${base.step}, ${day.day}: ${look.label}${day.intervals > 1 ? ` (the worst of ${count(day.intervals, "interval")})` : ""}`;
  return (
    <a
      class={`day ${look.tone}`}
      href={hrefOf(day.intervals > 1 ? { ...base, day: day.day } : { ...base, start: day.start })}
      title={[label, ...day.problems.map(({ reason }) => inPageWords(reason))].join("\n")}
      aria-label={label}
      aria-current={isChosen}
      data-date={day.day.slice(8)}
      tabIndex={isStop ? 0 : -1}
    >
      {look.sign}
    </a>
  );
}

/** The opening interval, or a whole table's only one. */
export function Opening({
  step,
  calendar,
  base,
}: {
  step: StepSummary;
  calendar: Calendar["steps"][number] | undefined;
  base: Route;
}): JSX.Element | null {
  if (!calendar?.opening) return null;
  const look = lookOf({ state: calendar.opening, problems: calendar.openingProblems });
  return (
    <a href={hrefOf({ ...base, start: "opening" })}>
      <LookBadge
        look={look}
        lead={step.isWhole ? (step.kind === "table" ? "whole table: " : `${step.kind}: `) : "before the start: "}
      />
    </a>
  );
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
  const base = { ...withoutInterval(route), step: step.name };
  const isChosen = (day: CalendarDay): boolean =>
    route.step === step.name && (route.day === day.day || route.start === day.start);
  const times = useTimes();
  const stop =
    days.find(isChosen) ?? days.find(({ state, problems }) => state !== "done" || problems.length > 0) ?? days[0];
  const cell = (day: CalendarDay | undefined): JSX.Element | undefined =>
    day && <Day day={day} base={base} isChosen={isChosen(day)} isStop={day === stop} />;
  return (
    <section class="step" id={`step-${step.name}`}>
      <header>
        <h3>
          <a class="link" href={hrefOf({ view: "step", pipeline: route.pipeline, step: step.name })}>
            <Name>{step.name}</Name>
          </a>
        </h3>
        <span class="quiet">
          {step.kind}
          {step.rows > 0 && !step.isKeyed && step.kind !== "sync" && `, ${count(step.rows, "row")}`}
          {step.timezone !== times.zone && !step.isWhole && `, days in ${step.timezone}`}
        </span>
        {step.lost > 0 && <span class="alarm">{count(step.lost, "row")} lost</span>}
        {step.problems.some(({ start }) => start === null) && (
          <LookBadge look={lookOf({ ...step, problems: step.problems.filter(({ start }) => start === null) })} />
        )}
        <Opening step={step} calendar={calendar} base={base} />
        {!step.isWhole && <Badges states={step.states} />}
      </header>
      {step.description !== null && route.view !== "step" && <p class="quiet">{step.description}</p>}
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

/** The years that a calendar has, and the one on show: that of the chosen interval on its step's clock, or else the latest. */
export function yearsOf(
  pipeline: PipelineSummary,
  calendar: Calendar | undefined,
  route: Route,
  now: string,
): [string[], string] {
  const years = [...new Set(calendar?.steps.flatMap((step) => step.days.map(({ day }) => day.slice(0, 4))))].sort();
  const zone = pipeline.steps.find(({ name }) => name === route.step)?.timezone ?? pipeline.timezone;
  const chosen = route.day ?? (Date.parse(route.start ?? "") ? dayOf(route.start ?? "", zone) : undefined);
  return [years, route.year ?? years.find((each) => chosen?.startsWith(each)) ?? years.at(-1) ?? now.slice(0, 4)];
}

export function YearLinks({
  years,
  year,
  route,
}: {
  years: readonly string[];
  year: string;
  route: Route;
}): JSX.Element {
  return (
    <nav class="years" aria-label="Year">
      {years.map((each) => (
        <a key={each} href={hrefOf({ ...withoutInterval(route), year: each })} aria-current={each === year}>
          {each}
        </a>
      ))}
    </nav>
  );
}
