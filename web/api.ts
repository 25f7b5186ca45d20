import { useEffect, useRef, useState } from "preact/hooks";

export class ApiError extends Error {
  readonly status: number;
  /** Whether a token was sent with the request. */
  readonly hadToken: boolean;

  constructor(status: number, message: string, hadToken: boolean = false) {
    super(message);
    this.hadToken = hadToken;
    this.status = status;
  }
}

export function rememberToken(token: string): void {
  // A header cannot hold other characters, so such a token is as wrong as any.
  sessionStorage.setItem("token", token.replace(/[^ -~\xa0-\xff]/g, "?"));
}

const STILL_RUNNING = "Is `daybook serve` still running?";

/** With a body, it is a POST. */
export async function call<T>(path: string, body?: object, signal: AbortSignal | null = null): Promise<T> {
  const token = sessionStorage.getItem("token");
  const headers = {
    "content-type": "application/json",
    ...(token === null ? {} : { authorization: `Bearer ${token}` }),
  };
  const response = await fetch(`api/v1/${path}`, {
    headers,
    signal,
    ...(body === undefined ? {} : { method: "POST", body: JSON.stringify(body) }),
  }).catch(() => {
    throw new ApiError(0, `The server does not answer. ${STILL_RUNNING}`);
  });
  const answer = await response.json().catch(() => undefined);
  if (response.ok && answer) return answer;
  const { message, hint } = answer?.ok === false ? Object(answer.error) : ({} as Record<string, string>);
  if (typeof message === "string")
    throw new ApiError(response.status, [message, hint].filter(Boolean).join(" "), token !== null);
  const advice = response.status >= 500 ? STILL_RUNNING : "Reload the page, since it may want you to sign in again.";
  throw new ApiError(0, `A proxy answered in the server's place, with status ${response.status}. ${advice}`);
}

export interface Loaded<T> {
  readonly data?: T | undefined;
  readonly error?: ApiError | undefined;
}

/** Fetches again when `revision` changes, and shows the last answer for the same path meanwhile. */
export function useApi<T>(path: string | undefined, revision: unknown, body?: object): Loaded<T> {
  const request = JSON.stringify([path, body]);
  const [state, setState] = useState<Loaded<T> & { request?: string; revision?: unknown }>({});
  const going = useRef<AbortController | undefined>(undefined);
  useEffect(
    () => (): void => {
      going.current?.abort();
      going.current = undefined;
    },
    [request],
  );
  // One at a time: requests that pile up behind a busy warehouse would use up the browser's connections to the server.
  useEffect(() => {
    if (path === undefined || going.current || (state.request === request && state.revision === revision)) return;
    const control = new AbortController();
    going.current = control;
    const end = (result: Loaded<T>): void => {
      if (control.signal.aborted) return;
      going.current = undefined;
      setState((last) => ({ request, revision, data: last.request === request ? last.data : undefined, ...result }));
    };
    call<T>(path, body, control.signal).then(
      (data) => end({ data }),
      (error: ApiError) => end({ error }),
    );
  }, [request, revision, state]);
  return state.request === request ? state : {};
}

/** A POST that a button sends. It says whether that is still unanswered, and how it failed. */
export function usePost(): { post: (path: string) => Promise<void>; isWaiting: boolean; fault: string | undefined } {
  const [state, setState] = useState<{ isWaiting: boolean; fault?: string }>({ isWaiting: false });
  const post = (path: string): Promise<void> => {
    setState({ isWaiting: true });
    return call(path, {}).then(
      () => setState({ isWaiting: false }),
      (error: Error) => setState({ isWaiting: false, fault: error.message }),
    );
  };
  return { post, isWaiting: state.isWaiting, fault: state.fault };
}
