/** How time is cut into intervals. Made by `daily()` and its kin. */
export interface Timetable {
  readonly kind: "cron" | "trigger" | "every";
  readonly expression: string;
  readonly timezone: string;
}

export interface TimetableOptions {
  /** An IANA zone, such as "Europe/Berlin". The machine's own zone is never used. @default "UTC" */
  readonly timezone?: string;
}

function timetable(kind: Timetable["kind"], expression: string, options: TimetableOptions | undefined): Timetable {
  // Unknown options are carried along, so that validation can name them.
  const given = typeof options === "string" ? { timezone: options } : options;
  return { ...given, kind, expression, timezone: given?.timezone ?? "UTC" };
}

/** Intervals that run from one tick of a cron expression to the next. */
export function cronInterval(expression: string, options?: TimetableOptions): Timetable {
  return timetable("cron", expression, options);
}

/** Instants with no data window (start equals end), for tasks and commands. */
export function cronTrigger(expression: string, options?: TimetableOptions): Timetable {
  return timetable("trigger", expression, options);
}

/** Intervals of an ISO 8601 duration, counted from `start` in the zone's calendar. */
export function every(duration: string, options?: TimetableOptions): Timetable {
  return timetable("every", duration, options);
}

/** One interval an hour. A day on which the clocks change has 23 or 25. */
export function hourly(options?: TimetableOptions): Timetable {
  return cronInterval("0 * * * *", options);
}

/** One interval a calendar day, from midnight in the zone. */
export function daily(options?: TimetableOptions): Timetable {
  return cronInterval("0 0 * * *", options);
}

/** One interval a week, from Monday. */
export function weekly(options?: TimetableOptions): Timetable {
  return cronInterval("0 0 * * 1", options);
}

/** One interval a calendar month. */
export function monthly(options?: TimetableOptions): Timetable {
  return cronInterval("0 0 1 * *", options);
}
