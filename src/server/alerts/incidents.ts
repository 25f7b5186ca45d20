import { groupBy } from "../../collections.ts";
import { urlFrom } from "../../kinds/http/request.ts";
import { exchange, moveCredentials } from "../../kinds/http/transport.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { type AlertedTrouble, NOTES } from "../../ledger/notes.ts";
import { SETTLED } from "../../plan/own-state.ts";
import type { Alert } from "../../project/options.ts";
import { intervalHolding, type Pipeline, type Step } from "../../project/step.ts";
import { asUrl } from "../../project/template/escape.ts";
import { Template } from "../../project/template/template.ts";
import type { LiveSnapshot } from "../../run/snapshot/snapshot.ts";
import { keepSecret } from "../../secrets.ts";
import { untilAborted } from "../../signals.ts";
import { editLedger } from "../../tables/deployment.ts";
import { clip, listSome, plural } from "../../text.ts";
import { nameOf } from "../../time/format.ts";
import { ALL_TIME, boundsOf, type Interval } from "../../time/interval.ts";

const MOST_LISTED = 20;
const TIMEOUT_MS = 10_000;

type Kind = Alert["intervals"][number]["trouble"];

export interface Trouble {
  readonly step: string;
  readonly startMs: number;
  readonly kind: Kind;
  /** The name of the check, if it is one. */
  readonly check?: string | undefined;
  readonly reason: string;
}

/** A missing file that lands and then fails is still one incident. */
function idOf({ step, startMs, kind, check }: Omit<Trouble, "reason">): string {
  return `${step} ${startMs} ${kind === "lost"} ${check}`;
}

function toldIn(ledger: Ledger): Trouble[] {
  return (ledger.note(NOTES.alerted) ?? []).map(([step, startMs, kind, check]) => ({
    step,
    check,
    startMs,
    kind,
    reason: "",
  }));
}

function locate(pipeline: Pipeline, { step: name, startMs, kind, check }: Trouble): [Step | undefined, Interval] {
  const own = pipeline.steps.get(name);
  if (own?.checks.some((each) => each.name === check && each.scope === "table")) return [own, ALL_TIME];
  // Lost rows are placed by the source's interval that they arrived in.
  const step = kind === "lost" ? (pipeline.steps.get(own?.accountsFor?.step ?? "") ?? own) : own;
  return [step, step === undefined ? ALL_TIME : intervalHolding(step, startMs)];
}

function alertFor(pipeline: Pipeline, kind: Alert["kind"], troubles: readonly Trouble[]): Alert {
  const words =
    kind === "trouble"
      ? { failed: "failed", missing: "has no input", lost: "lost rows", check: "does not pass a check" }
      : { failed: "is done", missing: "is done", lost: "has all its rows", check: "passes its check" };
  const lines = [...groupBy(troubles, (each) => `${each.step} ${words[each.kind]}`)].map(([what, own]) => {
    const names = own.map((each) =>
      nameOf(locate(pipeline, each)[1], (locate(pipeline, each)[0] ?? pipeline).grid.zone),
    );
    return `• ${what} for ${listSome(names, 3)}${own[0]?.reason ? `: ${clip(own[0].reason, 300)}` : ""}`;
  });
  const heading = `Daybook, ${pipeline.name}: ${plural(troubles.length, "interval")} ${kind === "trouble" ? "in trouble" : "recovered"}`;
  // In Slack these three would let an error's text make links, or call a whole channel.
  const text = [heading, ...lines.slice(0, MOST_LISTED)]
    .join("\n")
    .replaceAll("&", "&amp;")
    .replaceAll("<", "&lt;")
    .replaceAll(">", "&gt;");
  const intervals = troubles.slice(0, MOST_LISTED).map((each) => ({
    step: each.step,
    ...boundsOf(locate(pipeline, each)[1]),
    trouble: each.kind,
    reason: each.reason,
  }));
  return { text, pipeline: pipeline.name, kind, count: troubles.length, intervals };
}

async function deliver(pipeline: Pipeline, alert: Alert): Promise<void> {
  const { notify = "" } = pipeline.spec;
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  if (typeof notify === "function") return void (await untilAborted(signal, () => notify(alert)));
  const url = asUrl(
    new Template(notify, pipeline.library).render({
      interval: undefined,
      zone: pipeline.grid.zone,
      vars: pipeline.vars,
    }),
  );
  keepSecret(url);
  const [target, headers] = [urlFrom(url), new Headers({ "content-type": "application/json" })];
  moveCredentials(target, headers);
  keepSecret(target.href);
  const response = await exchange(target, { method: "POST", headers, body: JSON.stringify(alert) }, signal);
  response.discard();
  if (response.status >= 300) throw new Error(`The webhook answered ${response.status}`);
}

/** What is news: troubles not yet told, and told ones that are over. A retry that is still to come is neither. */
function newsOf(
  snapshot: LiveSnapshot,
  troubles: readonly Trouble[],
): { told: Trouble[]; fresh: Trouble[]; over: Trouble[] } {
  const told = toldIn(snapshot.ledger);
  const [known, current] = [new Set(told.map(idOf)), new Set(troubles.map(idOf))];
  const isOver = (each: Trouble): boolean => {
    const step = snapshot.pipeline.steps.get(each.step);
    const state =
      each.kind === "lost" || each.kind === "check" || step === undefined
        ? undefined
        : snapshot.planner().cellAt(step, each.startMs)?.state;
    return !current.has(idOf(each)) && (state === undefined || SETTLED.includes(state));
  };
  return { told, fresh: troubles.filter((each) => !known.has(idOf(each))), over: told.filter(isOver) };
}

/** Tells `notify` once of each incident and once of its end. What it was told is in the ledger, so restarts repeat nothing. */
export async function raiseAlerts(snapshot: LiveSnapshot, troubles: readonly Trouble[]): Promise<void> {
  const { deployment, pipeline } = snapshot;
  const glance = pipeline.spec.notify === undefined ? undefined : newsOf(snapshot, troubles);
  if (glance === undefined || glance.fresh.length + glance.over.length === 0) return;
  const isMine = await editLedger(deployment, async (edit, connection) => {
    const others = await deployment.warehouse.liveOwners(connection, [edit.ledger.note(NOTES.alerter) ?? ""]);
    if (others.size === 0) edit.setNote(NOTES.alerter, deployment.warehouse.owner);
    return others.size === 0;
  });
  if (!isMine) return;
  const { told: before, fresh, over } = newsOf(snapshot, troubles);
  let told = before;
  try {
    if (over.length > 0) await deliver(pipeline, alertFor(pipeline, "recovery", over));
    told = told.filter((each) => !over.includes(each));
    if (fresh.length > 0) await deliver(pipeline, alertFor(pipeline, "trouble", fresh));
    told = [...told, ...fresh];
  } finally {
    await editLedger(deployment, async (edit) => {
      edit.setNote(
        NOTES.alerted,
        told.map(
          ({ step, startMs, kind, check }): AlertedTrouble =>
            check === undefined ? [step, startMs, kind] : [step, startMs, kind, check],
        ),
      );
      edit.setNote(NOTES.alerter, undefined);
    });
  }
}
