import type { JSX } from "preact";
import type { PipelineSummary } from "../src/server/api/shapes.ts";
import { formatLength } from "../src/time/duration.ts";
import { Badge, Badges, count, Fact, inZone, Notice } from "./parts.tsx";
import { hrefOf } from "./route.ts";

/** A pipeline at a glance, with its troubles as links. */
export function Glance({ pipeline, now }: { pipeline: PipelineSummary; now: string }): JSX.Element {
  const { name, timezone, completeThrough, owed, nextDue, lost } = pipeline;
  return (
    <>
      <Notice>{pipeline.problem}</Notice>
      <Notice>{pipeline.failingChecks.join(" ")}</Notice>
      <Notice tone="warn">{pipeline.warnings.join(" ")}</Notice>
      <dl class="facts">
        <Fact label="Complete up to">
          {completeThrough === null ? "nothing yet" : inZone(completeThrough, timezone)}
        </Fact>
        <Fact label="Owed">{owed === 0 ? "nothing" : count(owed, "interval")}</Fact>
        <Fact label="Next due">
          {pipeline.paused
            ? "paused"
            : nextDue === null
              ? "it has ended"
              : `in ${formatLength(Math.max(1000, Date.parse(nextDue) - Date.parse(now)))}`}
        </Fact>
        <Fact label="Rows lost">{lost === 0 ? "none" : <span class="alarm">{count(lost)}</span>}</Fact>
      </dl>
      <ul class="troubles">
        {pipeline.troubles.map(({ step, start, state, reason }) => (
          <li key={step + start}>
            <a href={hrefOf({ pipeline: name, step, start: start ?? "opening" })}>
              <Badge state={state} /> <b>{step}</b> {start && inZone(start, timezone)}{" "}
              <span class="quiet">{reason}</span>
            </a>
          </li>
        ))}
      </ul>
    </>
  );
}

export function AllPipelines({ pipelines, now }: { pipelines: readonly PipelineSummary[]; now: string }): JSX.Element {
  return (
    <main>
      <h1>Pipelines</h1>
      {pipelines.map((pipeline) => (
        <section class="card" key={pipeline.name}>
          <header>
            <h2>
              <a href={hrefOf({ pipeline: pipeline.name })}>{pipeline.name}</a>
            </h2>
            <Badges states={pipeline.states} />
          </header>
          <Glance pipeline={pipeline} now={now} />
        </section>
      ))}
    </main>
  );
}
