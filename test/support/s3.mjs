import { S3 } from "@aws-sdk/client-s3";
import { until } from "./processes.mjs";

export async function makeBucket(s3, name) {
  await until(() => s3ClientOf(s3).createBucket({ Bucket: name }), "a bucket");
  await until(() => s3ClientOf(s3).putObject({ Bucket: name, Key: "ready", Body: "x" }), "the bucket to take writes");
}

export const s3ClientOf = (s3) =>
  new S3({
    endpoint: s3.AWS_ENDPOINT_URL,
    region: s3.AWS_REGION,
    forcePathStyle: true,
    requestChecksumCalculation: "WHEN_REQUIRED",
    credentials: { accessKeyId: s3.AWS_ACCESS_KEY_ID, secretAccessKey: s3.AWS_SECRET_ACCESS_KEY },
  });
