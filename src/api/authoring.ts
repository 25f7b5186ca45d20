// What a pipeline's file is written with.
export { DaybookError } from "../errors.ts";
export * from "../kinds/all.ts";
export { pipeline } from "../project/builders.ts";
export { notNull, oneOf, references, unique } from "../project/check-builders.ts";
export { cronInterval, cronTrigger, daily, every, hourly, monthly, weekly } from "../time/timetable.ts";
