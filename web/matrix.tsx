import { Fragment, type JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Calendar, PipelineSummary, StepSummary } from "../src/server/api/shapes.ts";
import { DAY_MS } from "../src/time/interval.ts";
import { useApi } from "./api.ts";
import { Day, moveFocus, Opening } from "./calendar.tsx";
import { Filter } from "./filter.tsx";
import { Name, Notice } from "./parts.tsx";
import { ProblemLink } from "./problems.tsx";
import { hrefOf, type Route, withoutInterval } from "./route.ts";
import { dayOf, useTimes } from "./times.ts";

const DAYS = { least: 7, most: 28 };
/** In pixels. The column of names takes up to a third of the table. */
const [DAY_WIDTH, NAMES_WIDTH] = [26, 260];

function daysAfter(day: string, days: number): string {
  return new Date(Date.parse(day) + days * DAY_MS).toISOString().slice(0, 10);
}

function isShown(pipeline: string, { name, problems }: StepSummary, { search = "", only }: Route): boolean {
  return (
    `${pipeline}.${name}`.toLowerCase().includes(search.trim().toLowerCase()) &&
    (only === undefined || problems.length > 0)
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
  const { zone } = useTimes();
  if (steps.length === 0) return null;
  const stop = steps.map(({ name }) => data?.steps.find((each) => each.name === name)?.days.at(-1)).find(Boolean);
  const row = (step: StepSummary): JSX.Element => {
    const own = data?.steps.find(({ name }) => name === step.name);
    const base = { ...withoutInterval(route), pipeline: pipeline.name, step: step.name };
    const isOpen = route.pipeline === pipeline.name && route.step === step.name;
    const cells = days.map((date) => {
      const day = own?.days.find((each) => each.day === date);
      const isChosen = isOpen && (route.day === date || route.start === day?.start);
      return <td key={date}>{day && <Day day={day} base={base} isChosen={isChosen} isStop={day === stop} />}</td>;
    });
    return (
      <Fragment key={step.name}>
        <tr>
          <th scope="row">
            <a href={hrefOf({ view: "step", pipeline: pipeline.name, step: step.name })}>
              <Name>{step.name}</Name>
            </a>
            {step.timezone !== zone && !step.isWhole && <small class="quiet">days in {step.timezone}</small>}
          </th>
          {step.isWhole ? (
            <td colSpan={days.length}>
              <Opening step={step} calendar={own} base={base} />
            </td>
          ) : (
            cells
          )}
        </tr>
        {step.problems.map((problem) => (
          <tr key={`${problem.kind} ${problem.check}`}>
            <td />
            <td colSpan={days.length}>
              <ProblemLink pipeline={pipeline.name} step={step} problem={problem} base={base} showsStep={false} />
            </td>
          </tr>
        ))}
      </Fragment>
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

/** The last day to show, of `amount`: the one asked for, unless that would leave the open day out. */
function lastDayOf(pipelines: readonly PipelineSummary[], route: Route, latest: string, amount: number): string {
  const asked =
    /^\d{4}-\d\d-\d\d$/.test(route.until ?? "") && Date.parse(route.until ?? "") ? (route.until ?? latest) : latest;
  const step = pipelines.find(({ name }) => name === route.pipeline)?.steps.find(({ name }) => name === route.step);
  const given = route.day ?? route.start ?? "";
  const open = step && Date.parse(given) ? dayOf(given, route.day ? "UTC" : step.timezone) : asked;
  return open > asked ? open : ([asked, daysAfter(open, amount - 1)].sort()[0] ?? asked);
}

/** Every step against the days, with each step's problems beneath it. */
export function Matrix({ pipelines, route }: { pipelines: readonly PipelineSummary[]; route: Route }): JSX.Element {
  const table = useRef<HTMLTableElement>(null);
  const [room, setRoom] = useState(0);
  useLayoutEffect(() => {
    const measure = (): void => setRoom(table.current?.parentElement?.clientWidth ?? 0);
    const observer = new ResizeObserver(measure);
    if (table.current?.parentElement) observer.observe(table.current.parentElement);
    measure();
    return (): void => observer.disconnect();
  }, []);
  const namesWidth = Math.min(NAMES_WIDTH, room / 3);
  const amount = Math.max(DAYS.least, Math.min(DAYS.most, Math.floor((room - namesWidth - 32) / DAY_WIDTH)));
  const latest =
    pipelines
      .flatMap(({ start, timezone, steps }) => [
        dayOf(start, timezone),
        ...steps.flatMap((step) => (step.latestStart === null ? [] : dayOf(step.latestStart, step.timezone))),
      ])
      .sort()
      .at(-1) ?? "";
  const until = lastDayOf(pipelines, route, latest, amount);
  const days = Array.from({ length: amount }, (_, at) => daysAfter(until, at + 1 - amount));
  const at = (change: Route): string => hrefOf({ ...withoutInterval(route), ...change });
  const isEmpty = !pipelines.some(({ name, steps }) => steps.some((step) => isShown(name, step, route)));
  return (
    <section class="card">
      <header>
        <Filter route={route} search="Search the steps" only="Only problems" />
        <nav class="years" aria-label="Days">
          <a class="link" href={at({ until: daysAfter(until, -amount) })}>
            ‹ Earlier
          </a>
          <span class="quiet">
            {days[0]} to {until}
          </span>
          {until < latest && (
            <a
              class="link"
              href={at({ until: daysAfter(until, amount) < latest ? daysAfter(until, amount) : undefined })}
            >
              Later ›
            </a>
          )}
        </nav>
      </header>
      <table class="matrix" ref={table} onKeyDown={moveFocus}>
        <thead>
          <tr>
            <td style={{ width: `${namesWidth}px` }} />
            {days.map((day) => (
              <th scope="col" key={day} title={day}>
                {Number(day.slice(8))}
              </th>
            ))}
          </tr>
        </thead>
        {room > 0 &&
          pipelines.map((pipeline) => <Rows key={pipeline.name} pipeline={pipeline} days={days} route={route} />)}
      </table>
      {isEmpty && <p class="quiet">{route.only && !route.search ? "No step has a problem." : "No step matches."}</p>}
    </section>
  );
}
