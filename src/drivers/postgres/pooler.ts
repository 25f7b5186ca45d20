import { setTimeout as sleep } from "node:timers/promises";
import { Session } from "./session.ts";

const ROUNDS = 3;
const PATIENCE_MS = 1000;

/** Whether a pooler lends each transaction whichever backend is free, so that a session's locks and settings are not its own. */
export async function isPooledByTransaction(session: Session, url: string): Promise<boolean> {
  const own = await session.backend();
  // A pooler makes up the process id that it gives a client at the start. The server gives the true one.
  if (own === (session.client as { processID?: number }).processID) return false;
  const second = Session.connect(url);
  const sharesBackends = async (): Promise<boolean> => {
    for (let round = 0; round < ROUNDS; round++)
      if ((await session.backend()) !== own || (await (await second).backend()) === own) return true;
    return false;
  };
  try {
    // A pool of sessions that has none to spare keeps a second client waiting, or turns it away.
    return await Promise.race([sharesBackends().catch(() => false), sleep(PATIENCE_MS, false, { ref: false })]);
  } finally {
    second.then((other) => other.close()).catch(() => undefined);
  }
}
