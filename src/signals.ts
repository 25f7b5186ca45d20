/** Runs `action` with a signal that follows `outer`, and that also aborts with `expiry()` after `limitMs`. */
export async function withTimeLimit<T>(
  outer: AbortSignal,
  limitMs: number | undefined,
  expiry: () => Error,
  action: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  outer.throwIfAborted();
  const control = new AbortController();
  const cancel = (): void => control.abort(outer.reason);
  outer.addEventListener("abort", cancel);
  const timer = limitMs === undefined ? undefined : setTimeout(() => control.abort(expiry()), limitMs);
  try {
    return await action(control.signal);
  } catch (error) {
    throw control.signal.aborted ? control.signal.reason : error;
  } finally {
    clearTimeout(timer);
    outer.removeEventListener("abort", cancel);
  }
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
