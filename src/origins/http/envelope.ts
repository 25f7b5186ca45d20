// What an answer says about itself, outside its rows.

import { stringify } from "lossless-json";
import { isJsonObject, valueAt } from "../../ingest/text/json-values.ts";
import { redactQueries } from "../../secrets.ts";
import { clip } from "../../text.ts";

/** A field's name in lower case, with nothing between its words, and without a prefix such as `hydra:` or `@odata.`. */
export const plainName = (key: string): string =>
  key
    .toLowerCase()
    .replace(/^@?(hydra|iot)[:.]/, "")
    .replace(/[^a-z]/g, "");

export function isFalse(value: unknown): boolean {
  return /^(false|0|no?)$/i.test(String(value));
}

export function isTrue(value: unknown): boolean {
  return /^(true|1|y(es)?)$/i.test(String(value));
}

export function isEmpty(value: unknown): boolean {
  if (isJsonObject(value) || Array.isArray(value)) return Object.values(value).every(isEmpty);
  return value === undefined || value === null || value === "" || /^(false|0)$/.test(String(value));
}

export function quoteField(path: string, value: unknown): string {
  return `"${path}": ${clip(redactQueries(stringify(value) ?? ""), 300)}`;
}

const GOOD = /^(0+|200|ok|success\w*|none|no|no[ _]?errors?)$/i;
const BAD_STATUS =
  /^([45]\d\d|(\w+_)?(error|fail(ed|ure)?|denied)|over_\w*limit|invalid_\w+|unauthori[sz]ed|forbidden|throttled|time_?out|partial(_success)?|rate_?limited)$/i;

const BAD_NEWS =
  /error|fail|invalid|limit (reached|exceeded)|rate.limit|frequency|time(d )?out|denied|unauthori|expired|exceed|unavailable|maintenance|shut down|try again|too many|unsuccess|(could|can) ?not|not (yet|complete|ready|ok)|notok|being processed|permission|no (access|credit|scope)|错误|失败/i;
/** It only says that there was nothing, as in "No failed payments". */
const NOTHING_FOUND = /^(no|0|zero) (?!access|credit|permission|scope)/i;
const PROSE = /(msg|messages?|reason|detail|note|notice|information)$|^(warnings?|description|ack|responsestatus)$/;

/** Each API numbers its errors in its own way, so beside no rows any code is in doubt but these. */
const GOOD_CODE =
  /^(\w?0+|1|2\d\d|[12]0{3,}|true|ok|done|(\w+[_.])?(success\w*|complete\w*|empty|no_?(data|results?|content)|zero_results))$/i;
const CODE = /^(code|errno|ret|rc|(ret|return|result|response|resp|res|status|api)(code|cd))$/;
const UNFINISHED = /^(running|in_?progress|incomplete|truncated|not_?ready|aborted)$/i;

/** What an answer has besides its envelope. In a lone row, a status or a code is the row's own. */
export type Content = "rows" | "no rows" | "lone row";

/** Some APIs always have an `error`, with a code of 0 for none. Others give 0 to an error that has no number. */
function isGoodError(error: object): boolean {
  const isBad = (text: unknown): boolean =>
    typeof text === "string" && BAD_NEWS.test(text) && !GOOD.test(text) && !NOTHING_FOUND.test(text);
  return GOOD.test(String(valueAt(error, "code"))) && !Object.values(error).some(isBad);
}

/** Whether a field reports an error, by its name. With `saysGood`, another field has said that all went well. */
function isComplaint(name: string, value: unknown, content: Content, saysGood: boolean): boolean {
  if (saysGood && /^err(or)?(message|msg)$/.test(name) && !BAD_NEWS.test(String(value))) return false;
  if (/^(is)?(ok|success(ful)?|succeeded)$/.test(name)) return isFalse(value);
  if (
    /^errors?$/.test(name) ||
    (content !== "lone row" &&
      /^(err(or)?(code|messages?|msg|description)|haserrors?|iserror|throttled|retryafter|exception|fault|timedout|failed)$/.test(
        name,
      ))
  )
    return !isEmpty(value) && !(isJsonObject(value) ? isGoodError(value) : GOOD.test(String(value)));
  if (content === "lone row") return false;
  const isCode =
    CODE.test(name) || (/^(stat|status|result)$/.test(name) && /^(-?\d+|NOK|KO|ERR\w*)$/.test(String(value)));
  // Any other code may be that of a currency, a country or a shop.
  if (
    content === "no rows" &&
    isCode &&
    /^(\w?-?\d+|[\w.]+[_.]\w+)$|^(NOK|KO|ERR\w*)$/.test(String(value)) &&
    !GOOD_CODE.test(String(value))
  )
    return true;
  if (/^(stat|status|statuscode|code|result|(job|query)?(state|status))$/.test(name))
    return (
      BAD_STATUS.test(String(value)) ||
      UNFINISHED.test(String(value)) ||
      (content === "no rows" &&
        (/^(false|pending|processing|queued|started)$/i.test(String(value)) ||
          BAD_NEWS.test(String(value).replace(/(?<=[a-z])(?=[A-Z])/g, " "))))
    );
  if (content !== "no rows" || isEmpty(value)) return false;
  const text = typeof value === "string" ? value : Array.isArray(value) ? (stringify(value) ?? "") : "";
  if (text === "" || /no error/i.test(text) || GOOD.test(text)) return false;
  if (name.startsWith("err")) return true;
  return PROSE.test(name) && BAD_NEWS.test(text) && !NOTHING_FOUND.test(text) && !(saysGood && name === "description");
}

const ABOUT_ANSWER = /^_?(meta|status|shards|header|result|info)$|metadata$|^response_?status$/i;

/** The usual fields for an error, in the envelope, its `meta`, and each object on the way to the rows. */
function usualComplaints(envelope: unknown, rowsPath: string | undefined, content: Content): string[] {
  const keys = rowsPath?.split(".") ?? [];
  const places = new Set([
    "",
    ...Object.keys(isJsonObject(envelope) ? envelope : {}).flatMap((key) => (ABOUT_ANSWER.test(key) ? `${key}.` : [])),
    ...keys.map((_, at) =>
      keys
        .slice(0, at)
        .map((key) => `${key}.`)
        .join(""),
    ),
  ]);
  const saysGood =
    ["ok", "success"].some((key) => isTrue(valueAt(envelope, key))) ||
    /^(ok|success\w*|200)$/i.test(String(valueAt(envelope, "status"))) ||
    ["code", "error_code", "errorCode", "errcode"].some((key) => GOOD_CODE.test(String(valueAt(envelope, key))));
  return [...places].flatMap((place) => {
    const object = place === "" ? envelope : valueAt(envelope, place.slice(0, -1));
    return Object.entries(isJsonObject(object) ? object : {}).flatMap(([key, value]) =>
      place + key !== rowsPath &&
      isComplaint(plainName(key), value, content, saysGood) &&
      (place === "_shards." || plainName(key) !== "failed")
        ? place + key
        : [],
    );
  });
}

/** The fields in which an answer reports an error. In `failOn`, one named `ok` or `success` does so by being false, and any other by not being empty. */
export function complaintIn(
  envelope: unknown,
  { failOn, rowsPath }: { readonly failOn?: readonly string[]; readonly rowsPath?: string },
  content: Content,
  asked: URL,
): string | undefined {
  const isEcho = (path: string): boolean =>
    [...asked.searchParams].some(
      ([name, value]) => name.includes(path.replace(/.*\./, "")) && value === String(valueAt(envelope, path)),
    );
  const paths =
    failOn?.filter((path) => {
      const value = valueAt(envelope, path);
      return /(^|[._]|is)(ok|success\w*|succeeded)$/i.test(path) ? isFalse(value) : !isEmpty(value);
    }) ?? usualComplaints(envelope, rowsPath, content).filter((path) => !isEcho(path));
  if (paths.length === 0) return undefined;
  const said = new Set([...paths, ...(valueAt(envelope, "message") ? ["message"] : [])]);
  return [...said].map((path) => quoteField(path, valueAt(envelope, path))).join(", ");
}

/** What an answer with no list of rows says in its place, unless that is only that all went well. */
export function messageIn(envelope: unknown): string | undefined {
  const isGood = (path: string): boolean =>
    /^(true|ok|success\w*|no (more )?(data|records?|results?|rows|items)\b.*)$/i.test(String(valueAt(envelope, path)));
  const path = ["message", "msg", "detail", "title", "error_message", "errorMessage"].find(
    (each) => !isEmpty(valueAt(envelope, each)),
  );
  return path === undefined || [path, "ok", "success", "status"].some(isGood)
    ? undefined
    : quoteField(path, valueAt(envelope, path));
}

/** Where an answer that lacks its rows has some other list of objects. */
export function otherListIn(value: unknown, path: string = ""): string | undefined {
  if (Array.isArray(value))
    return value.some(isJsonObject) &&
      !/link|sort|order_?by|filter|field|column|header|warning|meta|schema|quer/i.test(path)
      ? path
      : undefined;
  return Object.entries(isJsonObject(value) ? value : {})
    .map(([key, inner]) => otherListIn(inner, path === "" ? key : `${path}.${key}`))
    .find(Boolean);
}

/** Where a value holds a list of its own that goes on in further pages. */
export function cutListIn(value: unknown, path: string): string | undefined {
  for (const [key, inner] of Object.entries(isJsonObject(value) || Array.isArray(value) ? value : {})) {
    const name = plainName(key);
    const isCount =
      /^total(count|size)$/.test(name) || (name === "total" && valueAt(value, "maxResults") !== undefined);
    const lists = isCount ? Object.values(value as object).filter(Array.isArray) : [];
    const isSign =
      (/^has(more|nextpage)$/.test(name) && inner === true) ||
      ((/(odatanextlink|^nextrecordsurl)$/.test(name) || `${path}.${key}`.endsWith("paging.next")) &&
        !isEmpty(inner)) ||
      (lists.length === 1 && Number(String(inner)) > (lists[0]?.length ?? 0));
    const found = isSign ? quoteField(`${path}.${key}`, inner) : cutListIn(inner, `${path}.${key}`);
    if (found !== undefined) return found;
  }
  return undefined;
}
