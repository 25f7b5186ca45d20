export { type RunStepOptions, runStep, verify, type Window, windows } from "./api/testing.ts";
