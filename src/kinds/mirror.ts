import { listOf } from "../collections.ts";
import { refusal } from "../errors.ts";
import type { MirrorOrigin, MirrorRequest } from "../origins/mirror/origin.ts";
import type { TableRequest } from "../origins/mirror/table.ts";
import { readingOf } from "../project/columns.ts";
import type { CompileContext } from "../project/kind.ts";
import type {
  CheckOptions,
  ColumnOptions,
  ColumnType,
  ExpiryOptions,
  IndexOptions,
  PersonalOptions,
  SchemaOptions,
  SqlOptions,
  StepOptions,
  StepSpec,
} from "../project/options.ts";
import { is } from "../project/schema.ts";
import { mirrorTraits } from "../sources/mirror/source.ts";
import { partsOfTable } from "../sql/table-name.ts";
import { FILE_WRITER } from "../writers/files.ts";
import { addressOf } from "./database.ts";
import { defineKind, type KindTraits } from "./kind.ts";
import { LISTING } from "./listing-options.ts";
import { compileListing, type ListingOptions, type MirrorParts } from "./mirrored-listing.ts";
import {
  checksOf,
  EXPIRING,
  exactlyOne,
  PERSONAL,
  READING,
  SELECTING,
  STORED,
  sqlTemplateOf,
  templateOf,
} from "./shared-options.ts";

export interface MirrorOptions<Name extends string = string>
  extends StepOptions<Name>,
    SchemaOptions,
    IndexOptions,
    SqlOptions,
    CheckOptions,
    ExpiryOptions,
    PersonalOptions,
    ListingOptions {
  /** A `postgres://` or `mysql://` URL, as a template: "{{ env_var('OPS_URL') }}". `http` or `read` may stand for it. */
  readonly url?: string;
  /** Its read need not come before or after that of a step outside `dependsOn`, so they may overlap. @default false */
  readonly independent?: boolean;
  /** The table or view there, as SQL names it: "public.orders". `sql` or `file` may stand for it. */
  readonly table?: string;
  /** The column or columns that identify a row. @default the table's primary key */
  readonly key?: string | readonly string[];
  /** A database's columns that are never read. */
  readonly exclude?: readonly string[];
  /** A listing's columns. For a database, another type for some, such as "double" for a `numeric` that holds NaN. A value that it cannot hold fails, though a double takes the nearest. */
  readonly columns?: Readonly<Record<string, ColumnType | ColumnOptions>>;
  /** The first read fills the opening interval, and not the newest one. */
  readonly history?: boolean;
  /** The folder of its chain of copies. @default under `.daybook/extracts/` */
  readonly saveAs?: string;
  /** The zone of timestamps that carry none. @default "UTC" for a database, and else the timetable's */
  readonly timezone?: string;
}

declare module "../project/options.ts" {
  interface KindOptions<Name extends string> {
    mirror: MirrorOptions<Name>;
  }
}

/** Keeps a table equal to one in a database, to an API's listing or to what a function yields, deletes included. To its readers it is a keyed model. */
export function mirror<const Name extends string = never>(options: MirrorOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "mirror", options };
}

function withTable(request: MirrorRequest): TableRequest {
  const { table, key, exclude } = request.task.step.options as MirrorOptions;
  return { ...request, table, key: key === undefined ? undefined : listOf(key), exclude };
}

const DATABASE: MirrorOrigin = {
  placeOf: addressOf,
  async read([first, ...others], scratch): ReturnType<MirrorOrigin["read"]> {
    const { readTables } = await import("../origins/mirror/table.ts");
    return readTables(
      addressOf(first.task.step, first.interval),
      [withTable(first), ...others.map(withTable)],
      scratch,
    );
  },
};

function compileDatabase(options: MirrorOptions, context: CompileContext): MirrorParts {
  exactlyOne(options, ["table", "sql", "file"]);
  const { table, key, exclude, columns = {} } = options;
  if (table !== undefined) partsOfTable(table);
  else if (key === undefined)
    throw refusal("bad_option", "With SQL it needs a `key`.", "Name the columns that identify a row.");
  if (Object.values(columns).some((type) => typeof type !== "string"))
    throw refusal("bad_option", "For a database, `columns` takes only types.", "Rename a column in `sql`.");
  const [sql, address] = [sqlTemplateOf(options, context), templateOf(context, "url", options.url)];
  return {
    mirroring: { origin: DATABASE, question: { sql, templates: [address], options: [table, exclude] } },
    templates: { address, request: sql },
    sqlFile: options.file,
  };
}

defineKind("mirror", {
  options: is.options(
    {},
    {
      url: is.text,
      ...LISTING,
      independent: is.flag,
      ...SELECTING,
      table: is.text,
      key: is.texts,
      exclude: is.listOf(is.text),
      columns: READING.columns,
      history: is.flag,
      saveAs: is.text,
      ...STORED,
      ...PERSONAL,
      ...EXPIRING,
      timezone: is.zone,
    },
  ),
  kept: ["timezone"],
  compile(options, context): KindTraits {
    exactlyOne(options, ["url", "http", "read"]);
    const { url, columns, timezone, history } = options;
    const [others, owner] =
      url === undefined ? [["table", "sql", "file", "exclude"], "a database"] : [Object.keys(LISTING), "a listing"];
    const stray = Object.entries(options).find(([name, value]) => others.includes(name) && value !== undefined);
    if (stray !== undefined) throw refusal("bad_option", `\`${stray[0]}\` is for a mirror of ${owner}.`);
    const { mirroring, templates, ...traits } = (url === undefined ? compileListing : compileDatabase)(
      options,
      context,
    );
    const record = templateOf(context, "saveAs", options.saveAs);
    if ([templates.request, record, ...(templates.access ?? [])].some((each) => each?.needsInterval))
      throw refusal(
        "bad_option",
        `A mirror reads the whole set each time, into one chain, so its ${url === undefined ? "request" : "SQL"} and \`saveAs\` cannot name the interval.`,
        url === undefined ? "To ask for only what changed, use {{ since }}." : undefined,
      );
    const typeOf = (given: ColumnType | ColumnOptions): string => (typeof given === "string" ? given : given.type);
    const types =
      columns &&
      Object.fromEntries(
        Object.entries(columns).map(([name, given]) => [name, typeOf(given).replaceAll(" ", "") as ColumnType]),
      );
    return {
      ...traits,
      grain: "interval",
      output: "table",
      isIndependent: options.independent,
      // Its copies alone decide its rows. What it asks the origin is no part of its definition, and holds from the next read.
      templates: { ...templates, record, checks: checksOf(options, context) },
      reading: { ...readingOf({ format: "parquet", timezone }), types },
      ...mirrorTraits(mirroring, history === true),
      writer: FILE_WRITER,
      hasHistory: history,
    };
  },
});
