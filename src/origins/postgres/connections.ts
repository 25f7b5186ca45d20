import { setTimeout as sleep } from "node:timers/promises";
import { cached, Mutex } from "../../collections.ts";
import { Session, TooManyConnections } from "../../drivers/postgres/session.ts";

/** Long enough for the server to stop counting a connection that has closed. */
const PAUSE_MS = 100;

const origins = new Map<string, { readonly dialing: Mutex; open: number }>();

/** Gives `use` a session, which it must close. A server with no connection to spare is asked again while one of ours is open. */
export async function withSession<T>(
  url: string,
  signal: AbortSignal,
  use: (session: Session) => Promise<T>,
): Promise<T> {
  const origin = cached(origins, url, () => ({ dialing: new Mutex(), open: 0 }));
  const session = await origin.dialing.run(async () => {
    for (;;) {
      const hadOthers = origin.open > 0;
      try {
        const made = await Session.connect(url);
        origin.open++;
        return made;
      } catch (error) {
        if (!(error instanceof TooManyConnections && hadOthers)) throw error;
        await sleep(PAUSE_MS, undefined, { signal });
      }
    }
  }, signal);
  return use(session).finally(() => setTimeout(() => origin.open--, PAUSE_MS).unref());
}
