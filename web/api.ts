import { useEffect, useState } from "preact/hooks";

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

/** With a body, it is a POST. */
export async function call<T>(path: string, body?: object): Promise<T> {
  const token = sessionStorage.getItem("token");
  const headers = {
    "content-type": "application/json",
    ...(token === null ? {} : { authorization: `Bearer ${token}` }),
  };
  const response = await fetch(`api/v1/${path}`, {
    headers,
    ...(body === undefined ? {} : { method: "POST", body: JSON.stringify(body) }),
  }).catch(() => {
    throw new ApiError(0, "The server does not answer. Is `daybook serve` still running?");
  });
  const answer = await response.json();
  if (!response.ok)
    throw new ApiError(
      response.status,
      [answer.error.message, answer.error.hint].filter(Boolean).join(" "),
      token !== null,
    );
  return answer;
}

export interface Loaded<T> {
  readonly data?: T | undefined;
  readonly error?: ApiError | undefined;
}

/** Fetches again when `revision` changes, and shows the last answer for the same path meanwhile. */
export function useApi<T>(path: string | undefined, revision: unknown, body?: object): Loaded<T> {
  const request = JSON.stringify([path, body]);
  const [state, setState] = useState<Loaded<T> & { request?: string }>({});
  useEffect(() => {
    let isCurrent = true;
    if (path !== undefined) {
      call<T>(path, body).then(
        (data) => isCurrent && setState({ request, data }),
        (error: ApiError) =>
          isCurrent && setState((last) => ({ request, error, data: last.request === request ? last.data : undefined })),
      );
    }
    return (): void => {
      isCurrent = false;
    };
  }, [request, revision]);
  return state.request === request ? state : {};
}
