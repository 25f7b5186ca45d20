import { useEffect, useRef, useState } from "preact/hooks";
import type { Overview } from "../src/server/api/shapes.ts";
import { type ApiError, call } from "./api.ts";

const POLL_MS = 1000;
/** A server that is stopped, or cut off, refuses nothing. After this long without an answer the page says so. */
const SILENT_MS = 4000;
const GIVE_UP_MS = 30_000;

export interface Polled {
  readonly overview: Overview | undefined;
  readonly error: ApiError | undefined;
  /** A request has long gone unanswered. */
  readonly isSilent: boolean;
  /** How long ago `overview` came. */
  readonly ageMs: number;
  readonly refresh: () => void;
}

/** The state of all pipelines, asked for every second. */
export function useOverview(): Polled {
  const [state, setState] = useState<{ overview?: Overview; atMs?: number; error?: ApiError }>({});
  const [, setTick] = useState(0);
  const asked = useRef({ atMs: 0, isGoing: false });
  // Never twice at once, so that a slow server is not made slower.
  const refresh = (): void => {
    if (asked.current.isGoing) return;
    asked.current = { atMs: Date.now(), isGoing: true };
    call<Overview>("pipelines", undefined, AbortSignal.timeout(GIVE_UP_MS))
      .finally(() => (asked.current.isGoing = false))
      .then(
        (overview) => setState({ overview, atMs: Date.now() }),
        (error: ApiError) => setState((last) => ({ ...last, error })),
      );
  };
  useEffect(() => {
    const tick = (): void => {
      if (!document.hidden || Date.now() - asked.current.atMs > 10 * POLL_MS) refresh();
      setTick((last) => last + 1);
    };
    tick();
    const timer = setInterval(tick, POLL_MS);
    return (): void => clearInterval(timer);
  }, []);
  const isSilent = asked.current.isGoing && Date.now() - asked.current.atMs > SILENT_MS;
  return {
    overview: state.overview,
    error: state.error,
    isSilent,
    ageMs: Date.now() - (state.atMs ?? Date.now()),
    refresh,
  };
}
