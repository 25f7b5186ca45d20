export { type Daybook, open } from "./api/open.ts";
export type {
  AuditOptions,
  BackfillOptions,
  LogsOptions,
  OpenOptions,
  PlanOptions,
  RunOptions,
  SkipOptions,
  StatusOptions,
  VerifyOptions,
} from "./api/options.ts";
export type { CheckReport } from "./api/proving.ts";
export type { IntervalsReport, LogsReport } from "./api/reading.ts";
export type { BackfillReport } from "./api/running.ts";
export type { SkipReport } from "./api/skipping.ts";
export { DaybookError } from "./errors.ts";
export type { State } from "./plan/own-state.ts";
export { database, exportFile, files, http, model, pipeline, shell, source, table, task } from "./project/builders.ts";
export type { Alert, PipelineSpec as Pipeline, RunContext, StepSpec as Step } from "./project/options.ts";
export type { AuditReport } from "./proof/audit/report.ts";
export type { VerifyReport } from "./proof/verify/verify.ts";
export type { PlanReport, RunEvent, RunReport, StatusReport } from "./run/report/reports.ts";
export { cronInterval, cronTrigger, daily, every, hourly, monthly, type Timetable, weekly } from "./time/timetable.ts";
