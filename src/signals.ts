import { setMaxListeners } from "node:events";

/** Runs `action` with a signal that aborts when any of these does. Node's own `AbortSignal.any` leaks on one that lives long. */
export async function withSignals<T>(
  signals: readonly AbortSignal[],
  action: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  for (const signal of signals) signal.throwIfAborted();
  const control = new AbortController();
  setMaxListeners(0, control.signal);
  const cancel = ({ target }: Event): void => control.abort((target as AbortSignal).reason);
  for (const signal of signals) signal.addEventListener("abort", cancel);
  try {
    return await action(control.signal);
  } catch (error) {
    throw control.signal.aborted ? control.signal.reason : error;
  } finally {
    for (const signal of signals) signal.removeEventListener("abort", cancel);
  }
}

/** Stops or restarts the clock of a time limit. */
export type SetClock = (isRunning: boolean) => void;

const clocks = new WeakMap<AbortSignal, SetClock>();

/** The clock of the time limit that a signal was made for. */
export function clockOf(signal: AbortSignal): SetClock | undefined {
  return clocks.get(signal);
}

/** Runs `action` with a signal that follows `outer`, and that also aborts with `expiry()` once its clock has run for `limitMs`. */
export function withTimeLimit<T>(
  outer: AbortSignal,
  limitMs: number | undefined,
  expiry: () => Error,
  action: (signal: AbortSignal, setClock: SetClock) => Promise<T>,
): Promise<T> {
  const limit = new AbortController();
  let leftMs = limitMs;
  let running: { timer: NodeJS.Timeout; sinceMs: number } | undefined;
  const setClock: SetClock = (isRunning) => {
    if (leftMs === undefined || isRunning === (running !== undefined)) return;
    clearTimeout(running?.timer);
    if (running !== undefined) leftMs = Math.max(0, leftMs - (performance.now() - running.sinceMs));
    running = isRunning
      ? { timer: setTimeout(() => limit.abort(expiry()), leftMs), sinceMs: performance.now() }
      : undefined;
  };
  setClock(true);
  return withSignals([outer, limit.signal], (signal) => {
    clocks.set(signal, setClock);
    return action(signal, setClock);
  }).finally(() => {
    setClock(false);
    leftMs = undefined;
  });
}

/** A user's function may ignore its signal, and must not hold the run up if it does. */
export async function untilAborted<T>(signal: AbortSignal, action: () => T | Promise<T>): Promise<T> {
  signal.throwIfAborted();
  let onAbort = (): void => undefined;
  const aborted = new Promise<never>((_, reject) => {
    onAbort = (): void => reject(signal.reason);
    signal.addEventListener("abort", onAbort, { once: true });
  });
  // A promise that never settles would otherwise let the process end as if all were well.
  const keepAlive = setInterval(() => undefined, 60_000);
  try {
    return await Promise.race([action(), aborted]);
  } finally {
    clearInterval(keepAlive);
    signal.removeEventListener("abort", onAbort);
  }
}
