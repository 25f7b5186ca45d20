import type { ComponentChildren, JSX } from "preact";
import type { State } from "../src/plan/own-state.ts";
import type { StateCounts } from "../src/server/api/shapes.ts";
import { formatLength } from "../src/time/duration.ts";

/** Each state has a sign as well as a colour. */
export const SIGNS: Record<State, string> = {
  done: "✓",
  pending: "·",
  waiting: "…",
  running: "▶",
  missing: "?",
  failed: "✕",
  blocked: "‖",
  stale: "↻",
  outdated: "△",
  skipped: "–",
  expired: "∅",
};

export function count(amount: number, noun: string = ""): string {
  return `${amount.toLocaleString("en-US")}${noun && ` ${noun}${amount === 1 ? "" : "s"}`}`;
}

export function secondsText(seconds: number): string {
  return seconds < 10 ? `${seconds.toFixed(2)} s` : formatLength(seconds * 1000);
}

/** A step's name, which may break after an underscore, so that a long one is never cut. */
export function Name({ children }: { children: string }): JSX.Element {
  return <>{children.split(/(?<=[_.])/).flatMap((part, at) => (at === 0 ? part : [<wbr key={part} />, part]))}</>;
}

/** The engine's messages name the command line's flags. The page has controls in their place. */
export function inPageWords(text: string): string {
  return text
    .replace(/asked for with --(force|refetch)/g, "you asked for it")
    .replace(/backfill that interval with --step \w+ --force --allow-loss/g, "open that interval, and allow the loss")
    .replace(/([Pp])ass (?:--step \w+ )?--allow-loss/g, (_, p: string) => `${p === "P" ? "A" : "a"}llow the loss`)
    .replace(/given up with --allow-loss/g, "given up")
    .replace(/ask the origin again with --refetch/g, "re-run it with “Ask the origin again”")
    .replace(/; add --refetch to ask the origin again/g, "")
    .replace(/Run again with --apply-changes/g, "Use “Apply changes”")
    .replace(/--apply-changes/g, "“Apply changes”");
}

export function Badge({ state, children }: { state: State; children?: ComponentChildren }): JSX.Element {
  return (
    <span class={`badge ${state}`}>
      <span aria-hidden="true">{SIGNS[state]}</span> {children ?? state}
    </span>
  );
}

export function Badges({ states }: { states: StateCounts }): JSX.Element {
  return (
    <span class="badges">
      {(Object.entries(states) as [State, number][]).map(([state, amount]) => (
        <Badge key={state} state={state}>{`${count(amount)} ${state}`}</Badge>
      ))}
    </span>
  );
}

export function Notice({
  tone = "bad",
  children,
}: {
  tone?: "bad" | "warn";
  children: ComponentChildren;
}): JSX.Element | null {
  return children ? (
    <p class={`notice ${tone}`} role="alert">
      {children}
    </p>
  ) : null;
}

export function Fact({ label, children }: { label: string; children: ComponentChildren }): JSX.Element {
  return (
    <div class="fact">
      <dt>{label}</dt>
      <dd>{children}</dd>
    </div>
  );
}

/** In the place of what has not come. */
export function Pending({ error }: { error: Error | undefined }): JSX.Element {
  return error ? <Notice>{error.message}</Notice> : <p class="quiet">Waiting for the warehouse…</p>;
}
