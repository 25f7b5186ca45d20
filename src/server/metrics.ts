import { Counter, Gauge, Histogram, Registry } from "prom-client";
import type { RunEvent } from "../engine/report/reports.ts";
import { STATES } from "../plan/own-state.ts";
import type { PipelineSummary } from "./api/shapes.ts";

const STEP = ["pipeline", "step"] as const;

/** The scheduler's figures, for Prometheus. */
export class Metrics {
  readonly registry: Registry = new Registry();
  private readonly registers = [this.registry];
  private readonly lag = this.gauge(
    "daybook_lag_seconds",
    "How long ago the instant is through which every step is done.",
    ["pipeline"],
  );
  private readonly paused = this.gauge("daybook_paused", "1 while the pipeline is paused.", ["pipeline"]);
  private readonly intervals = this.gauge("daybook_intervals", "Intervals that are due, by state.", [...STEP, "state"]);
  private readonly rows = this.gauge("daybook_rows", "The rows that the step's intervals wrote.", STEP);
  private readonly lost = this.gauge("daybook_lost_rows", "Rows that arrived and did not load.", STEP);
  private readonly runs = new Counter({
    name: "daybook_runs_total",
    help: "Intervals that were run, by outcome.",
    labelNames: [...STEP, "state"],
    registers: this.registers,
  });
  private readonly durations = new Histogram({
    name: "daybook_interval_duration_seconds",
    help: "The time that an interval took, or its share of a grouped commit.",
    labelNames: STEP,
    buckets: [0.01, 0.1, 1, 10, 60, 600, 3600],
    registers: this.registers,
  });

  hear(event: RunEvent): void {
    for (const { pipeline, step, state, seconds } of event.type === "work" ? event.items : []) {
      if (state === "done" || state === "failed") this.runs.inc({ pipeline, step, state });
      if (seconds !== null) this.durations.observe({ pipeline, step }, seconds);
    }
  }

  render(summaries: readonly PipelineSummary[], nowMs: number, startOf: (pipeline: string) => number): Promise<string> {
    for (const gauge of [this.lag, this.paused, this.intervals, this.rows, this.lost]) gauge.reset();
    for (const { name: pipeline, completeThrough, paused, steps } of summaries) {
      this.lag.set(
        { pipeline },
        Math.max(0, nowMs - (completeThrough === null ? startOf(pipeline) : Date.parse(completeThrough))) / 1000,
      );
      this.paused.set({ pipeline }, Number(paused));
      for (const { name: step, states, rows, lost } of steps) {
        for (const state of STATES) this.intervals.set({ pipeline, step, state }, states[state] ?? 0);
        // Prometheus sees no increase in a series that is born at 1.
        for (const state of ["done", "failed"]) this.runs.inc({ pipeline, step, state }, 0);
        this.rows.set({ pipeline, step }, rows);
        this.lost.set({ pipeline, step }, lost);
      }
    }
    return this.registry.metrics();
  }

  private gauge(name: string, help: string, labelNames: readonly string[]): Gauge {
    return new Gauge({ name, help, labelNames, registers: this.registers });
  }
}
