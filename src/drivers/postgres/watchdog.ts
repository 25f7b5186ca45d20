// A server that hangs, or a network that drops packets, closes nothing, so a statement would wait for ever. A long query is as
// silent. A second connection tells the two apart.

import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type pg from "pg";
import { codeOf, messageOf } from "../../errors.ts";
import { dial, probeTimeoutMs } from "./dial.ts";

/** How long a statement may be silent before the server is asked about it. */
const SILENCE_MS = 5000;
/** A busy server may miss one probe, and an answer may be on its way. */
const PROBES = 3;
const PROBE_GAP_MS = 500;

function isTimeout(error: unknown): boolean {
  return /timeout/i.test(messageOf(error)) || /^E(TIMEDOUT|HOSTUNREACH|NETUNREACH)$/.test(codeOf(error) ?? "");
}

/** Why no answer will come, as far as one probe can tell. A server that turns the probe away has answered, and is not hung. */
async function probe(url: string, backend: number | undefined, isPooled: boolean): Promise<string | undefined> {
  let client: pg.Client | undefined;
  try {
    const limitMs = probeTimeoutMs(url);
    client = await dial(url, { query_timeout: limitMs, connectionTimeoutMillis: limitMs });
    (client.connection.stream as Socket).unref();
    const { rows } = await client.query<{ state: string | null }>(
      `select state from pg_stat_activity where pid = ${backend ?? 0}`,
    );
    const isAtWork = rows[0] !== undefined && !rows[0].state?.startsWith("idle");
    return backend === undefined || isAtWork
      ? undefined
      : "the server is not working on its statement, and no answer came";
  } catch (error) {
    // A pooler with no backend to spare lets a client in, and then keeps it waiting.
    return isTimeout(error) && !(isPooled && client) ? "the server has stopped answering" : undefined;
  } finally {
    if (client !== undefined) await hangUp(client);
  }
}

/** Ends a connection, without waiting long for a server that hangs to end its side. */
export async function hangUp(client: pg.Client): Promise<void> {
  const timer = setTimeout(() => client.connection.stream.destroy(), 1000);
  await client.end().catch(() => undefined);
  clearTimeout(timer);
}

/**
 * Breaks the connection, which fails its statement, once it is plain that no answer will come.
 * `backendOf` gives its process on the server, if that is its own for good.
 */
export function watchForHang(client: pg.Client, url: string, backendOf: () => number | undefined): void {
  const socket = client.connection.stream as Socket;
  const { processID } = client as { processID?: number };
  const traffic = (): number => socket.bytesRead + socket.bytesWritten;
  const isWaiting = (since: number): boolean =>
    !(client as { readyForQuery?: boolean }).readyForQuery && socket.readableLength === 0 && traffic() === since;
  const watch = async (): Promise<void> => {
    for (let failures = 0; !socket.destroyed; ) {
      const since = traffic();
      await sleep(failures === 0 ? SILENCE_MS : PROBE_GAP_MS, undefined, { ref: false });
      if (socket.destroyed) return;
      const backend = backendOf();
      const fault = isWaiting(since) ? await probe(url, backend, backend !== processID) : undefined;
      failures = fault !== undefined && isWaiting(since) ? failures + 1 : 0;
      if (failures === PROBES) socket.destroy(Object.assign(new Error(fault), { code: "ETIMEDOUT" }));
    }
  };
  void watch();
}
