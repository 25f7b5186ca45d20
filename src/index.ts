export * from "./api/authoring.ts";
export type { CheckReport } from "./api/checking.ts";
export type { DropOptions, DropReport } from "./api/dropping.ts";
export type { EnvOptions, EnvReport } from "./api/environments.ts";
export type { EraseReport } from "./api/erasing/erase.ts";
export type { EraseOptions } from "./api/erasing/identifiers.ts";
export { type Daybook, open } from "./api/open.ts";
export type {
  AuditOptions,
  BackfillOptions,
  DiffOptions,
  LogsOptions,
  OpenOptions,
  PlanOptions,
  RunOptions,
  SkipOptions,
  StatusOptions,
  VerifyOptions,
} from "./api/options.ts";
export type { IntervalsReport, LogsReport } from "./api/reading.ts";
export type { ReopenOptions, ReopenReport } from "./api/reopening.ts";
export type { BackfillReport } from "./api/running.ts";
export type { SkipReport } from "./api/skipping.ts";
export type { WhyOptions, WhyReport } from "./api/why.ts";
export type { PlanReport, RunEvent, RunReport, StatusReport } from "./engine/report/reports.ts";
export type { State } from "./plan/own-state.ts";
export type { Alert, Check, PipelineSpec as Pipeline, RunContext, StepSpec as Step } from "./project/options.ts";
export type { AuditReport } from "./proof/audit/report.ts";
export type { DiffReport, StepDiff } from "./proof/diff/report.ts";
export type { VerifyReport } from "./proof/verify/verify.ts";
export type { Timetable } from "./time/timetable.ts";
