export { type RunStepOptions, runStep } from "./api/testing/run-step.ts";
export { verify } from "./api/testing/verify.ts";
export { type Window, windows } from "./api/testing/windows.ts";
