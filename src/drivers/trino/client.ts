// Trino's HTTP protocol: post a statement, and follow `nextUri` until there is none. Its own client rounds numbers, and gives errors as data.

import { setTimeout as sleep } from "node:timers/promises";
import { failure, refusal, TransientError } from "../../errors.ts";
import { describeFault } from "../../faults.ts";
import { keepSecret } from "../../secrets.ts";
import { backoffMs } from "../../time/duration.ts";

export interface TypeSignature {
  readonly rawType: string;
  readonly arguments: readonly { readonly kind: string; readonly value: unknown }[];
}

export interface TrinoResult {
  readonly columns: readonly { readonly name: string; readonly type: string; readonly typeSignature: TypeSignature }[];
  readonly rows: readonly (readonly unknown[])[];
}

interface Page extends Partial<Pick<TrinoResult, "columns">> {
  readonly nextUri?: string;
  readonly data?: TrinoResult["rows"];
  readonly error?: { readonly message: string; readonly errorName: string; readonly errorType: string };
}

export interface TrinoSession {
  readonly zone?: string;
  readonly catalog?: string;
  readonly signal: AbortSignal | undefined;
}

const SILENCE_MS = 60_000;
const BUSY = [429, 502, 503, 504];
const MOST_TRIES = 8;

export class Trino {
  /** Its address, with no password. */
  readonly label: string;
  private readonly headers: Record<string, string>;
  private readonly authorization: Record<string, string> = {};

  constructor(address: string) {
    const url = URL.canParse(address) ? new URL(address) : undefined;
    keepSecret(url?.password ?? "");
    if (url === undefined || !/^https?:$/.test(url.protocol) || url.pathname + url.search !== "/")
      throw refusal(
        "bad_option",
        "--trino is not a coordinator's URL.",
        "Give one such as https://user:password@trino.internal:8443.",
      );
    const [user, password] = [url.username || "daybook", url.password].map(decodeURIComponent) as [string, string];
    if (password !== "" && url.protocol !== "https:")
      throw refusal("bad_option", "Trino takes a password only over https.");
    keepSecret(password);
    if (password !== "")
      this.authorization.authorization = `Basic ${Buffer.from(`${user}:${password}`).toString("base64")}`;
    this.label = url.origin;
    // Without the last, it would round times to milliseconds.
    this.headers = {
      "x-trino-user": user,
      "x-trino-source": "daybook",
      "x-trino-client-capabilities": "PARAMETRIC_DATETIME",
    };
  }

  async query(sql: string, { zone = "UTC", catalog, signal }: TrinoSession): Promise<TrinoResult> {
    const headers = { "x-trino-time-zone": zone, ...(catalog !== undefined && { "x-trino-catalog": catalog }) };
    const rows: (readonly unknown[])[] = [];
    let page = await this.ask(`${this.label}/v1/statement`, { method: "POST", body: sql, headers }, signal);
    let { columns = [] } = page;
    try {
      while (page.nextUri !== undefined) {
        page = await this.ask(page.nextUri, {}, signal);
        columns = page.columns ?? columns;
        rows.push(...(page.data ?? []));
      }
    } catch (error) {
      await this.send(page.nextUri ?? "", { method: "DELETE" }, AbortSignal.timeout(1000)).catch(() => undefined);
      throw error;
    }
    if (page.error === undefined) return { columns, rows };
    // Its places are in the statement as Daybook wrapped it.
    const message = `Trino: ${page.error.message.replace(/^line \d+:\d+: /, "").replace(/\.$/, "")}.`;
    if (page.error.errorType === "USER_ERROR") throw failure("trino_sql", message);
    throw new TransientError({
      code: "trino",
      message,
      hint: "Nothing was committed. Check the cluster, and run again.",
    });
  }

  private send(url: string, request: RequestInit, signal: AbortSignal): Promise<Response> {
    const own = new URL(url).origin === this.label ? this.authorization : {};
    return fetch(url, {
      ...request,
      headers: { ...this.headers, ...own, ...request.headers },
      redirect: "error",
      signal,
    });
  }

  private async ask(url: string, request: RequestInit, signal: AbortSignal | undefined): Promise<Page> {
    try {
      for (let tries = 1; ; tries++) {
        const response = await this.send(
          url,
          request,
          AbortSignal.any([AbortSignal.timeout(SILENCE_MS), ...(signal ? [signal] : [])]),
        );
        const text = await response.text();
        if (response.ok) return pageIn(text);
        if (!BUSY.includes(response.status) || tries === MOST_TRIES) throw new Error(`it answered ${response.status}`);
        await sleep(backoffMs(100, tries), undefined, { signal });
      }
    } catch (error) {
      signal?.throwIfAborted();
      throw new TransientError({
        code: "trino_unreachable",
        message: `Trino at ${this.label} cannot be used: ${describeFault(error)}.`,
        hint: "Nothing was committed. Check the cluster and --trino, and run again.",
      });
    }
  }
}

function pageIn(text: string): Page {
  const page = text.startsWith("{") ? JSON.parse(text) : {};
  if (typeof page.id !== "string" || page.stats === undefined) throw new Error("its answer is not Trino's");
  return page;
}
