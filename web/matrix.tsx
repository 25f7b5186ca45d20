import type { JSX } from "preact";
import type { Calendar, PipelineSummary, StepSummary } from "../src/server/api/shapes.ts";
import { DAY_MS } from "../src/time/interval.ts";
import { useApi } from "./api.ts";
import { Day, moveFocus } from "./calendar.tsx";
import { Badge, Badges, inZone, Notice } from "./parts.tsx";
import { hrefOf, type Route, withoutInterval } from "./route.ts";

function daysAfter(day: string, days: number): string {
  return new Date(Date.parse(day) + days * DAY_MS).toISOString().slice(0, 10);
}

function isShown(pipeline: string, { name, states, lost }: StepSummary, { search = "", only }: Route): boolean {
  const isInTrouble = Boolean(states.failed || states.missing || states.blocked || lost);
  return (
    `${pipeline}.${name}`.toLowerCase().includes(search.trim().toLowerCase()) && (only === undefined || isInTrouble)
  );
}

function Rows({
  pipeline,
  days,
  route,
}: {
  pipeline: PipelineSummary;
  days: readonly string[];
  route: Route;
}): JSX.Element | null {
  const steps = pipeline.steps.filter((step) => isShown(pipeline.name, step, route));
  const path = `pipelines/${pipeline.name}/calendar?from=${days[0]}&to=${days.at(-1)}`;
  const { data, error } = useApi<Calendar>(steps.length === 0 ? undefined : path, pipeline.revision);
  if (steps.length === 0) return null;
  const row = (step: StepSummary): JSX.Element => {
    const own = data?.steps.find(({ name }) => name === step.name);
    const base = { ...withoutInterval(route), pipeline: pipeline.name, step: step.name };
    const isOpen = route.pipeline === pipeline.name && route.step === step.name;
    const { failed, missing, blocked } = step.states;
    const cells = days.map((date) => {
      const day = own?.days.find((each) => each.day === date);
      const isChosen = isOpen && (route.day === date || route.start === day?.start);
      return (
        <td key={date}>
          {day && (
            <Day day={day} base={base} isChosen={isChosen} isStop={step === steps[0] && day === own?.days.at(-1)} />
          )}
        </td>
      );
    });
    return (
      <tr key={step.name}>
        <th scope="row">
          <a href={hrefOf({ view: "step", pipeline: pipeline.name, step: step.name })} title={step.name}>
            {step.name}
          </a>
        </th>
        {step.isWhole && own?.opening ? (
          <td colSpan={days.length}>
            <a href={hrefOf({ ...base, start: "opening" })}>
              <Badge state={own.opening}>{`whole table: ${own.opening}`}</Badge>
            </a>
          </td>
        ) : (
          cells
        )}
        <td class="totals">
          <Badges states={{ ...(failed && { failed }), ...(missing && { missing }), ...(blocked && { blocked }) }} />
        </td>
      </tr>
    );
  };
  return (
    <tbody>
      <tr>
        <th scope="rowgroup" colSpan={days.length + 1}>
          <a href={hrefOf({ pipeline: pipeline.name })}>{pipeline.name}</a>
          <Notice>{error?.message}</Notice>
        </th>
      </tr>
      {steps.map(row)}
    </tbody>
  );
}

/** Every step against the days, with a search and a filter for trouble. */
export function Matrix({ pipelines, route }: { pipelines: readonly PipelineSummary[]; route: Route }): JSX.Element {
  const width = matchMedia("(max-width: 700px)").matches ? 7 : 28;
  const latest =
    pipelines
      .map(({ latestStart, start, timezone }) => inZone(latestStart ?? start, timezone).slice(0, 10))
      .sort()
      .at(-1) ?? "";
  const until = Date.parse(route.until ?? "") ? (route.until ?? latest) : latest;
  const days = Array.from({ length: width }, (_, at) => daysAfter(until, at + 1 - width));
  const at = (change: Route): string => hrefOf({ ...withoutInterval(route), ...change });
  const isEmpty = !pipelines.some(({ name, steps }) => steps.some((step) => isShown(name, step, route)));
  return (
    <section class="card">
      <header>
        <input
          type="search"
          aria-label="Search the steps"
          placeholder="Search the steps"
          defaultValue={route.search ?? ""}
          onInput={(event): void => location.replace(at({ search: event.currentTarget.value || undefined }))}
        />
        <label>
          <input
            type="checkbox"
            checked={route.only === "trouble"}
            onChange={(event): void =>
              location.replace(at({ only: event.currentTarget.checked ? "trouble" : undefined }))
            }
          />{" "}
          Only in trouble
        </label>
        <nav class="years" aria-label="Days">
          <a class="link" href={at({ until: daysAfter(until, -width) })}>
            ‹ Earlier
          </a>
          <span class="quiet">
            {days[0]} to {until}
          </span>
          {until < latest && (
            <a
              class="link"
              href={at({ until: daysAfter(until, width) < latest ? daysAfter(until, width) : undefined })}
            >
              Later ›
            </a>
          )}
        </nav>
      </header>
      <table class="matrix" onKeyDown={moveFocus}>
        <thead>
          <tr>
            <td />
            {days.map((day) => (
              <th scope="col" key={day} title={day}>
                {Number(day.slice(8))}
              </th>
            ))}
            <th scope="col" class="totals">
              In all time
            </th>
          </tr>
        </thead>
        {pipelines.map((pipeline) => (
          <Rows key={pipeline.name} pipeline={pipeline} days={days} route={route} />
        ))}
      </table>
      {isEmpty && <p class="quiet">No step matches.</p>}
    </section>
  );
}
