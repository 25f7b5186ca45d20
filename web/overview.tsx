import type { JSX } from "preact";
import type { Overview, PipelineSummary } from "../src/server/api/shapes.ts";
import { formatLength } from "../src/time/duration.ts";
import type { Ask } from "./action.tsx";
import { Badge, Badges, count, Fact, inPageWords, inZone, Notice } from "./parts.tsx";
import { hrefOf } from "./route.ts";

const GROUPS_SHOWN = 8;

/** A pipeline at a glance, with its troubles as links. */
export function Glance({ pipeline, now, ask }: { pipeline: PipelineSummary; now: string; ask: Ask }): JSX.Element {
  const { name, timezone, completeThrough, owed, nextDue, lost } = pipeline;
  return (
    <>
      <Notice>{inPageWords(pipeline.problem ?? "")}</Notice>
      {pipeline.stuckRebuilds.map(({ step, reason, lossWouldEndIt }) => (
        <Notice key={step}>
          The rebuild of <b>{step}</b> waits, and readers still see the old table: {inPageWords(reason)}{" "}
          {lossWouldEndIt && (
            <button type="button" onClick={(): void => ask(name, { action: "apply-changes", allowLoss: true })}>
              Allow the loss
            </button>
          )}
        </Notice>
      ))}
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
        {pipeline.troubleGroups
          .slice(0, GROUPS_SHOWN)
          .map(({ count: amount, newest: { step, start, state, reason } }) => (
            <li key={step + state}>
              <a href={hrefOf({ pipeline: name, step, start: start ?? "opening" })}>
                <Badge state={state}>{`${count(amount)} ${state}`}</Badge> <b>{step}</b>{" "}
                {amount > 1 && "the newest is "}
                {start && inZone(start, timezone)} <span class="quiet">{inPageWords(reason)}</span>
              </a>
            </li>
          ))}
        {pipeline.troubleGroups.length > GROUPS_SHOWN && (
          <li>
            <a class="link" href={hrefOf({ view: "matrix", only: "trouble" })}>
              And {count(pipeline.troubleGroups.length - GROUPS_SHOWN)} more
            </a>
          </li>
        )}
      </ul>
    </>
  );
}

export function AllPipelines({ overview: { pipelines, now }, ask }: { overview: Overview; ask: Ask }): JSX.Element {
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
          <Glance pipeline={pipeline} now={now} ask={ask} />
        </section>
      ))}
    </main>
  );
}
