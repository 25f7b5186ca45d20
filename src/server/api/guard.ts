import { createHash, timingSafeEqual } from "node:crypto";
import type { Context, MiddlewareHandler } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(host);
}

export function refuse(
  context: Context,
  status: ContentfulStatusCode,
  code: string,
  message: string,
  hint?: string,
): Response {
  return context.json({ ok: false, error: { code, message, hint: hint ?? null } }, status);
}

function sameSecret(a: string, b: string): boolean {
  const digest = (text: string): Buffer => createHash("sha256").update(text).digest();
  return timingSafeEqual(digest(a), digest(b));
}

/** Keeps out other sites that are open in the user's browser and, where there is a token, whoever lacks it. */
export function guard(token: string | undefined): MiddlewareHandler {
  return async (context, next): Promise<Response | undefined> => {
    const { req } = context;
    const host = req.header("host") ?? "";
    // A site can point a name of its own at 127.0.0.1, and would then count as this one.
    if (token === undefined && !isLoopback(host.replace(/:\d+$/, ""))) {
      return refuse(
        context,
        403,
        "bad_host",
        "Without a token, this server answers only to localhost.",
        "To serve another name, start it with --token.",
      );
    }
    const origin = req.header("origin");
    const isData = req.path.startsWith("/api/") || req.path === "/metrics";
    const isForeign = origin !== undefined && origin.replace(/^https?:\/\//, "") !== host;
    if (isForeign || (isData && !["same-origin", "none"].includes(req.header("sec-fetch-site") ?? "none"))) {
      return refuse(context, 403, "bad_origin", "Requests from other sites are refused.");
    }
    if (isData && token !== undefined && !sameSecret(req.header("authorization") ?? "", `Bearer ${token}`)) {
      context.header("www-authenticate", "Bearer");
      return refuse(
        context,
        401,
        "no_token",
        "This server needs its token.",
        "Send the header Authorization: Bearer <token>.",
      );
    }
    await next();
    return undefined;
  };
}
