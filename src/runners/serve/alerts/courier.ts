import { askedWaitMs, urlFrom } from "../../../origins/http/request.ts";
import { exchange, moveCredentials } from "../../../origins/http/transport.ts";
import type { Alert } from "../../../project/options.ts";
import type { Pipeline } from "../../../project/step.ts";
import { asUrl } from "../../../project/template/escape.ts";
import { Template } from "../../../project/template/template.ts";
import { keepSecret } from "../../../secrets.ts";
import { untilAborted } from "../../../signals.ts";
import { clip } from "../../../text.ts";
import { backoffMs } from "../../../time/duration.ts";
import { HOUR_MS } from "../../../time/interval.ts";
import { alertFor, type Trouble } from "./message.ts";

const TIMEOUT_MS = 10_000;
const FIRST_WAIT_MS = 1000;

/** A webhook's refusal, with how long it asks to be left alone. */
class Refused extends Error {
  waitMs: number | undefined;
}

async function deliver(pipeline: Pipeline, alert: Alert): Promise<void> {
  const { notify = "" } = pipeline.spec;
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  if (typeof notify === "function") return void (await untilAborted(signal, () => notify(alert)));
  const url = asUrl(
    new Template(notify, pipeline.library).render({
      interval: undefined,
      zone: pipeline.grid.zone,
      vars: pipeline.vars,
    }),
  );
  keepSecret(url);
  const [target, headers] = [urlFrom(url), new Headers({ "content-type": "application/json" })];
  moveCredentials(target, headers);
  keepSecret(target.href);
  const response = await exchange(target, { method: "POST", headers, body: JSON.stringify(alert) }, signal);
  if (response.status < 300) return response.discard();
  // Slack gives the cause in the body.
  const { value = "" } = await response.body[Symbol.asyncIterator]().next();
  response.discard();
  const cause = clip(String(value).trim(), 200);
  throw Object.assign(new Refused(`The webhook answered ${response.status}${cause && `: ${cause}`}`), {
    waitMs: askedWaitMs(response),
  });
}

/** Takes one pipeline's alerts to its `notify`. After a failure it waits: a second, then twice as long each time, up to an hour. */
export class Courier {
  private failures = 0;
  private notBeforeMs = 0;

  get isWaiting(): boolean {
    return performance.now() < this.notBeforeMs;
  }

  async deliver(pipeline: Pipeline, kind: Alert["kind"], troubles: readonly Trouble[]): Promise<void> {
    if (troubles.length === 0) return;
    try {
      await deliver(pipeline, alertFor(pipeline, kind, troubles));
      this.failures = 0;
    } catch (error) {
      const askedMs = error instanceof Refused ? error.waitMs : undefined;
      this.notBeforeMs =
        performance.now() + Math.min(HOUR_MS, Math.max(askedMs ?? 0, backoffMs(FIRST_WAIT_MS, ++this.failures)));
      throw error;
    }
  }
}
