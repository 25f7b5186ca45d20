import { setTimeout as sleep } from "node:timers/promises";
import { cached, Mutex } from "../../collections.ts";
import { Session, TooManyConnections } from "../../drivers/postgres/session.ts";
import { clockOf } from "../../signals.ts";

/** Long enough for the server to stop counting a connection that has closed. */
const PAUSE_MS = 100;

const origins = new Map<string, { readonly dialing: Mutex; open: number }>();

/** Gives `use` a session, which it must close. A server with no connection to spare is asked again while one of ours is open. */
export async function withSession<T>(
  url: string,
  signal: AbortSignal,
  use: (session: Session) => Promise<T>,
): Promise<T> {
  // A role's limit holds across the server's databases.
  const server = url.replace(/\/[^/@?]*(\?.*)?$/, "");
  const origin = cached(origins, server, () => ({ dialing: new Mutex(), open: 0 }));
  // A wait for another step's connection is no part of this one's timeout.
  const setClock = clockOf(signal);
  setClock?.(false);
  const session = await origin.dialing.run(async () => {
    for (;;) {
      const hadOthers = origin.open > 0;
      try {
        setClock?.(true);
        const made = await Session.connect(url);
        origin.open++;
        return made;
      } catch (error) {
        if (!(error instanceof TooManyConnections && hadOthers)) throw error;
        setClock?.(false);
        await sleep(PAUSE_MS, undefined, { signal });
      }
    }
  }, signal);
  return use(session).finally(() => setTimeout(() => origin.open--, PAUSE_MS).unref());
}
