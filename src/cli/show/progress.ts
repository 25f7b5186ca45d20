import { sum } from "../../collections.ts";
import { isTrouble, type RunEvent, type WorkItem } from "../../engine/report/reports.ts";
import { formatCount, plural } from "../../text.ts";
import { formatLength } from "../../time/duration.ts";
import { printable, STATE_LOOKS, type Terminal } from "../terminal.ts";
import { gist, Names } from "./names.ts";

const BAR_WIDTH = 24;
const REDRAW_MS = 80;
const ITEMS_LINE_MS = 5000;

interface Count {
  readonly step: string;
  readonly done: number;
  readonly total: number;
  readonly tookMs?: number;
}

/** Past this many failures of one step, the rest are only counted. */
const MOST_FAILURES = 20;

/** Shows work as it goes: a bar with the time left on a terminal, and plain lines anywhere else. */
export class Progress {
  names: Names = new Names([]);
  committed = 0;
  private readonly out: Terminal;
  private readonly startedMs = performance.now();
  private drawnMs: number | undefined;
  private toldMs = Number.NEGATIVE_INFINITY;
  private held: WorkItem[] = [];
  private timer: NodeJS.Timeout | undefined;
  private readonly failures = new Map<string, number>();

  constructor(out: Terminal) {
    this.out = out;
  }

  readonly onEvent = (event: RunEvent): void => {
    if (event.type === "progress") this.draw(event);
    if (event.type === "items") this.showItems(event);
    if (event.type === "note") this.say(printable(event.message));
    if (event.type !== "work") return;
    this.committed += event.items.filter((item) => item.state === "done").length;
    for (const item of event.items) this.held.push(item);
    // Lines are held for a second, so that like ones can be joined. On a terminal the bar shows all but failures.
    const isNews = !this.out.isInteractive || event.items.some((item) => item.state === "failed");
    if (isNews) this.timer ??= setTimeout(() => this.flush(), 1000).unref();
  };

  /** Prints what is held, and takes the bar away. */
  flush(): void {
    const items = this.held;
    this.held = [];
    clearTimeout(this.timer);
    this.timer = undefined;
    this.clear();
    for (const run of this.names.runs(items, (item) => gist(item.state, item.error))) {
      const [{ state, error, rows }] = run;
      const step = this.names.step(run[0]);
      const seen = isTrouble(state) ? (this.failures.get(step) ?? 0) + 1 : 0;
      if (seen > 0) this.failures.set(step, seen);
      if (seen === MOST_FAILURES + 1)
        this.out.line(`Further problems in ${step} are left out here. \`daybook status\` has them all.`);
      if (seen > MOST_FAILURES) continue;
      const rejected = sum(run, (item) => item.rejected);
      const facts = [
        ...(run.length > 1 ? [plural(run.length, "interval")] : []),
        ...(rows === null
          ? []
          : [
              plural(
                sum(run, (item) => item.rows ?? 0),
                "row",
              ),
            ]),
        ...(run[0].redone === rows || run[0].redone === null ? [] : [`${formatCount(run[0].redone)} redone`]),
        ...(rejected > 0 ? [`${formatCount(rejected)} rejected`] : []),
      ];
      const detail =
        (facts.length > 0 ? ` (${facts.join(", ")})` : "") +
        (error === null ? "" : `: ${printable(error).replaceAll("\n", "\n    ")}`);
      this.out.line(
        `${this.out.paint(STATE_LOOKS[state].colour, state.padEnd(7))}  ${step.padEnd(this.names.width)}  ${this.names.span(run)}${detail}`,
      );
    }
  }

  /** Begins afresh, as a scheduler does after each round. */
  reset(names: Names): void {
    this.names = names;
    this.failures.clear();
  }

  private say(text: string): void {
    this.flush();
    this.out.line(text);
  }

  private showItems(event: Count & { tookMs: number }): void {
    const { step, done, total, tookMs } = event;
    this.draw(event);
    if (this.out.isInteractive || tookMs < ITEMS_LINE_MS || performance.now() - this.toldMs < ITEMS_LINE_MS) return;
    this.toldMs = performance.now();
    const left = formatLength(Math.max(1000, (tookMs / done) * (total - done)));
    this.say(`${step}: ${formatCount(done)} of ${formatCount(total)}, ${left} left`);
  }

  private clear(): void {
    if (this.drawnMs !== undefined) this.out.raw("\r\u001b[2K");
    this.drawnMs = undefined;
  }

  private draw({ step, done, total, tookMs = performance.now() - this.startedMs }: Count): void {
    const nowMs = performance.now();
    if (!this.out.isInteractive || total === 0 || nowMs - (this.drawnMs ?? 0) < REDRAW_MS) return;
    const filled = Math.round((done / total) * BAR_WIDTH);
    const leftMs = done === 0 ? undefined : Math.max(1000, (tookMs / done) * (total - done));
    const text = ` ${formatCount(done)}/${formatCount(total)}${leftMs === undefined ? "" : `  ${formatLength(leftMs)} left`}  ${step}`;
    this.out.raw(
      `\r\u001b[2K${this.out.paint("green", "█".repeat(filled))}${"░".repeat(BAR_WIDTH - filled)}${text.slice(0, this.out.width - BAR_WIDTH - 1)}`,
    );
    this.drawnMs = nowMs;
  }
}
