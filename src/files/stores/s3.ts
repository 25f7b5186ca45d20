import { createReadStream, createWriteStream, statSync } from "node:fs";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { cached } from "../../collections.ts";
import { failure, messageOf, TransientError } from "../../errors.ts";
import { optional } from "../../optional.ts";
import { Scratch } from "../scratch.ts";
import { hasWildcard, isData, literalPrefix, matching } from "./glob.ts";
import type { Stat, Store } from "./store.ts";

/** The most that one PUT may hold. */
const MAX_UPLOAD_BYTES = 5 * 1024 ** 3;

function split(location: string): { Bucket: string; Key: string } {
  const [, Bucket = "", Key = ""] = /^s3:\/\/([^/]*)\/?(.*)$/s.exec(location) ?? [];
  return { Bucket, Key };
}

function statusOf(error: unknown): number | undefined {
  return (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode;
}

/** No answer but "no such key" may pass for a missing file. */
async function asking<T>(location: string, ask: () => Promise<T>): Promise<T> {
  try {
    return await ask();
  } catch (error) {
    const status = statusOf(error);
    const message = `${location}: ${status === undefined ? messageOf(error) || (error as Error).name : `S3 answered ${status} (${(error as Error).name})`}.`;
    if (status === undefined || status >= 500)
      throw new TransientError({
        code: "s3",
        message,
        hint: "Check the credentials, and AWS_ENDPOINT_URL if it is set.",
      });
    throw failure("s3", message, "Check the bucket's name, the credentials and AWS_REGION.");
  }
}

/** S3, with the SDK's own chain of credentials and its AWS_ENDPOINT_URL. */
export async function openS3(): Promise<Store> {
  // Its warning about Node's version is not the user's to act on.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  const { S3 } = await optional("An s3:// path", "@aws-sdk/client-s3@3.1194", () => import("@aws-sdk/client-s3"));
  const isCustom = Boolean(process.env.AWS_ENDPOINT_URL_S3 || process.env.AWS_ENDPOINT_URL);
  const custom = {
    forcePathStyle: true,
    region: process.env.AWS_REGION || "us-east-1",
    requestChecksumCalculation: "WHEN_REQUIRED",
  } as const;
  const s3 = new S3({
    ...(isCustom ? custom : { followRegionRedirects: true }),
    requestHandler: { connectionTimeout: 10_000, socketTimeout: 60_000 },
  });
  const buckets = new Set<string>();

  const stat = (location: string): Promise<Stat | undefined> =>
    asking(location, async () => {
      const { Bucket } = split(location);
      const head = await s3.headObject(split(location)).catch((error: unknown) => {
        if (statusOf(error) !== 404) throw error;
      });
      if (head !== undefined) return { location, size: head.ContentLength ?? 0, stamp: head.ETag ?? "" };
      // A HEAD answers the same for a bucket that does not exist.
      if (!buckets.has(Bucket)) await s3.listObjectsV2({ Bucket, Prefix: split(location).Key, MaxKeys: 1 });
      buckets.add(Bucket);
      return undefined;
    });

  const list = (prefix: string): Promise<Map<string, Stat>> =>
    asking(prefix, async () => {
      const { Bucket, Key: Prefix } = split(prefix);
      const found = new Map<string, Stat>();
      let ContinuationToken: string | undefined;
      do {
        const page = await s3.listObjectsV2({ Bucket, Prefix, ContinuationToken });
        for (const { Key = "", Size = 0, ETag = "" } of page.Contents ?? [])
          found.set(Key, { location: `s3://${Bucket}/${Key}`, size: Size, stamp: ETag });
        ContinuationToken = page.NextContinuationToken;
      } while (ContinuationToken !== undefined);
      return found;
    });

  return {
    stat,

    async match(glob, listings): Promise<Stat[]> {
      const prefix = literalPrefix(glob);
      if (!hasWildcard(glob)) return [await stat(prefix)].filter((found) => found !== undefined);
      const objects = await (cached(listings, prefix, () => list(prefix)) as Promise<Map<string, Stat>>);
      const keys = matching([...objects.keys()].sort(), split(glob).Key);
      return keys.filter((key) => isData(key) && !key.endsWith("/")).map((key) => objects.get(key) as Stat);
    },

    async localCopy(location, spare, abortSignal): Promise<string> {
      const path = spare();
      await asking(location, async () =>
        pipeline((await s3.getObject(split(location), { abortSignal })).Body as Readable, createWriteStream(path), {
          signal: abortSignal,
        }),
      );
      return path;
    },

    // An object appears only when its PUT is complete.
    publish: (location, write) =>
      Scratch.during(async (scratch) => {
        const path = scratch.path();
        const result = await write(path);
        const { size } = statSync(path);
        if (size > MAX_UPLOAD_BYTES)
          throw failure(
            "limit",
            `${location} would be larger than 5 GiB.`,
            "Use shorter intervals, or end the path with .gz.",
          );
        await asking(location, () =>
          s3.putObject({ ...split(location), Body: createReadStream(path), ContentLength: size }),
        );
        return result;
      }),
  };
}
