import { type Agent, type IncomingMessage, request as plainRequest } from "node:http";
import { request as secureRequest } from "node:https";
import { unescape as decodeEscapes } from "node:querystring";
import { pipeline, Readable, type Transform } from "node:stream";
import { checkServerIdentity as checkIdentity, type PeerCertificate } from "node:tls";
import { createBrotliDecompress, createInflateRaw, createUnzip } from "node:zlib";
import { HttpProxyAgent } from "http-proxy-agent";
import { HttpsProxyAgent } from "https-proxy-agent";
import { getProxyForUrl } from "proxy-from-env";
import manifest from "../../../package.json" with { type: "json" };
import { codeOf, messageOf } from "../../errors.ts";
import { keepSecret } from "../../secrets.ts";

const DECODERS: Record<string, (start: Buffer) => Transform> = {
  gzip: () => createUnzip(),
  "x-gzip": () => createUnzip(),
  // The standard has zlib's wrapping around it, which some servers leave off.
  deflate: ([first = 0]) => (first % 16 === 8 || first === 0x1f ? createUnzip() : createInflateRaw()),
  br: () => createBrotliDecompress(),
};
const MOST_CODINGS = 3;
const USUAL_HEADERS = { accept: "*/*", "accept-encoding": "gzip, br", "user-agent": `daybook/${manifest.version}` };

/** The request or its answer did not get through whole. */
export class NetworkFault extends Error {}

export interface Reply {
  readonly status: number;
  readonly headers: Headers;
  /** Decoded. It throws if the body is cut. */
  readonly body: AsyncIterable<Buffer>;
  readonly discard: () => void;
}

function asFault(error: unknown): NetworkFault {
  const isCut = /^(Z_|ERR__ERROR_)/.test(codeOf(error) ?? "") || messageOf(error) === "aborted";
  return new NetworkFault(
    isCut ? "the answer is cut or corrupt" : messageOf(error) || (codeOf(error) ?? "the connection failed"),
  );
}

async function* decoded(
  input: AsyncIterable<Buffer>,
  decoderFor: (start: Buffer) => Transform,
): AsyncGenerator<Buffer> {
  const chunks = input[Symbol.asyncIterator]();
  const { value: start = Buffer.alloc(0) } = await chunks.next();
  const decoder = decoderFor(start);
  decoder.write(start);
  yield* pipeline(Readable.from({ [Symbol.asyncIterator]: () => chunks }), decoder, () => undefined);
}

async function* bodyOf(message: IncomingMessage): AsyncGenerator<Buffer> {
  const codings =
    message.statusCode === 204 ? [] : (message.headers["content-encoding"] ?? "").toLowerCase().split(/\s*,\s*/);
  let stream: AsyncIterable<Buffer> = message;
  for (const coding of codings.reverse().slice(0, MOST_CODINGS)) {
    const decoderFor = Object.hasOwn(DECODERS, coding) ? DECODERS[coding] : undefined;
    if (decoderFor !== undefined) stream = decoded(stream, decoderFor);
  }
  try {
    yield* stream;
  } catch (error) {
    throw asFault(error);
  }
}

/** A header that holds addresses. Node gives each byte as a character, so those of raw UTF-8 are escaped as they are. */
export function addressIn(header: string): string {
  return header.replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`);
}

/** The way through the proxy that the environment names for a URL, if it names one that speaks HTTP. */
function proxyAgentFor(url: URL): Agent | undefined {
  const proxy = getProxyForUrl(url.href);
  if (!/^https?:/i.test(proxy)) return undefined;
  // Given no scheme, the library would guess TLS for the proxy of an https URL. Other programs take it for plain HTTP.
  const isBare = !Object.values(process.env).includes(proxy);
  const address = isBare ? proxy.replace(/^https:/, "http:") : proxy;
  if (!URL.canParse(address)) throw new NetworkFault("the proxy that the environment names is not a URL");
  keepSecret(new URL(address).password);
  return url.protocol === "https:" ? new HttpsProxyAgent(address) : new HttpProxyAgent(address);
}

/** Moves a URL's `user:password@` into a header, so that no message shows it. */
export function moveCredentials(url: URL, headers: Headers): void {
  if (url.username === "" && url.password === "") return;
  keepSecret(decodeEscapes(url.password || url.username));
  headers.set("authorization", basicAuthorization(decodeEscapes(`${url.username}:${url.password}`)));
  Object.assign(url, { username: "", password: "" });
}

export function basicAuthorization(credentials: string): string {
  const encoded = Buffer.from(credentials).toString("base64");
  keepSecret(encoded);
  return `Basic ${encoded}`;
}

/** One request, with no redirect followed. fetch() will not do: it passes half of a compressed body for the whole. */
export function exchange(
  url: URL,
  { method, headers, body }: { method: string; headers: Headers; body: string | undefined },
  signal: AbortSignal,
): Promise<Reply> {
  return new Promise((resolve, reject) => {
    // Through a tunnel, Node would check the certificate of a host that has only an address against "localhost".
    const checkServerIdentity = (_: string, certificate: PeerCertificate): Error | undefined =>
      checkIdentity(url.hostname.replace(/^\[|\]$/g, ""), certificate);
    const agent = proxyAgentFor(url);
    const options = {
      ...(agent && { agent, checkServerIdentity }),
      method,
      headers: { ...USUAL_HEADERS, ...Object.fromEntries(headers) },

      signal,
    };
    const request = (url.protocol === "https:" ? secureRequest : plainRequest)(url, options, (message) => {
      const pairs = Object.entries(message.headersDistinct).flatMap(([name, values = []]) =>
        values.map((value): [string, string] => [name, value]),
      );
      // A fault reaches whoever reads the body, and nobody may.
      message.on("error", () => undefined);
      resolve({
        status: message.statusCode ?? 0,
        headers: new Headers(pairs),
        body: bodyOf(message),
        discard: () => void message.destroy(),
      });
    });
    request.on("error", (error) => reject(asFault(error))).end(body);
  });
}
