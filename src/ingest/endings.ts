import type { FileFormat, InputFormat } from "../project/options.ts";

const ENDINGS: Record<string, FileFormat> = {
  csv: "csv",
  tsv: "tsv",
  tab: "tsv",
  json: "json",
  geojson: "json",
  jsonl: "jsonl",
  ndjson: "jsonl",
  parquet: "parquet",
  pq: "parquet",
};

export function formatOfName(name: string): FileFormat | undefined {
  const ending = /\.([a-z]+)(\.gz)?$/.exec(name.toLowerCase())?.[1] ?? "";
  return Object.hasOwn(ENDINGS, ending) ? ENDINGS[ending] : undefined;
}

export function inputFormatOfName(name: string): InputFormat | undefined {
  return /\.xls[xm]$/i.test(name) ? "xlsx" : /\.zip$/i.test(name) ? "zip" : formatOfName(name);
}
