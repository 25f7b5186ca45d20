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

/** An instant on a zone's clock. Midnight is shown as its date alone. */
export function inZone(instant: string, timeZone: string): string {
  const text = new Date(instant).toLocaleString("sv-SE", { timeZone });
  return text.replace(/ 00:00:00$/, "").replace(/(:\d\d):00$/, "$1");
}

export function secondsText(seconds: number): string {
  return seconds < 10 ? `${seconds.toFixed(2)} s` : formatLength(seconds * 1000);
}

/** An instant on the reader's own clock. */
export function clockTime(instant: string): string {
  return new Date(instant).toLocaleString("sv-SE");
}

const BY_URGENCY = ["failed", "missing", "blocked", "running", "stale", "waiting", "pending", "outdated"] as const;

export function worstOf(states: StateCounts): State {
  return BY_URGENCY.find((each) => states[each]) ?? "done";
}

/** The engine's messages name the command line's flags. The page has controls in their place. */
export function inPageWords(text: string): string {
  return text
    .replace(/asked for with --(force|refetch)/g, "you asked for it")
    .replace(/(pass|with) --allow-loss/g, "allow the loss")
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
