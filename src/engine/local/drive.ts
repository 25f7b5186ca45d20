import type { Pipeline, Step } from "../../project/step.ts";
import { noteConsent } from "../prepare/consent.ts";
import type { Run } from "../run.ts";
import { byInterval } from "./by-interval.ts";
import { byStep } from "./by-step.ts";
import type { Driven, Driver } from "./driver.ts";

export function driverFor({ allow }: Pipeline): Driver {
  return allow.length > 0 ? byInterval : byStep;
}

/** Carries out a run in this process. */
export function driveLocally(run: Run, steps: readonly Step[] = run.steps): Promise<Driven> {
  const { snapshot, settings } = run;
  return run.following(async () => {
    await noteConsent(snapshot, settings, true);
    const driven = await driverFor(snapshot.pipeline).drive(run, steps);
    await noteConsent(snapshot, settings, false);
    return driven;
  });
}
