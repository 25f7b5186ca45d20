import { posix } from "node:path";
import { failure } from "../errors.ts";
import { clip, listSome } from "../text.ts";
import { inputFormatOfName } from "./endings.ts";
import { isData, matching } from "./stores/glob.ts";
import type { Member } from "./zip.ts";

/** What is packed beside data, and holds no rows. */
const PAPERWORK =
  /(^|\/)(read_?me\w*|citation|licen[cs]e|notice|copying|changelog|manifest|checksums?|(md5|sha\d+)sums?)([._-][a-z]{2})?(\.(txt|rst|xml))?$|(^|\/)(thumbs\.db|desktop\.ini)$|\.(md|pdf|html?|docx?|rtf|png|jpe?g|gif|svg|md5|sha\d+|sig|asc)$/i;

/** It may describe the data, or be some. */
const MANIFEST = /(^|\/)(manifest|datapackage)\.json$/i;

/** The members of an archive to load, by name. A `glob` with no slash is matched in every folder. */
export function chooseMembers(members: readonly Member[], glob: string | undefined): Member[] {
  // macOS adds a twin of each file, under the same ending.
  const own = members.filter(({ name }) => !/(^|\/)(__MACOSX\/|\.[^/]*$)/.test(name) && isData(name, glob ?? "*"));
  const isChosen = ({ name }: Member): boolean =>
    glob === undefined
      ? inputFormatOfName(name) !== undefined && !(own.length > 1 && MANIFEST.test(name))
      : matching([glob.includes("/") ? name : posix.basename(name)], glob).length > 0;
  const [chosen, left] = [own.filter(isChosen), own.filter((member) => !isChosen(member))];
  const namesOf = (some: readonly Member[]): string =>
    listSome(
      some.map(({ name }) => clip(name, 80)),
      10,
    );
  if (chosen.length === 0) {
    const lack = glob === undefined ? "has no data file" : `has no member that matches ${glob}`;
    throw failure(
      "bad_file",
      `The archive ${lack}. It ${left.length === 0 ? "is empty" : `holds ${namesOf(left)}`}.`,
      "Say which to load with `member`.",
    );
  }
  const unsure = left.filter(({ name, size }) => glob === undefined && size > 0 && !PAPERWORK.test(name));
  if (unsure.length > 0)
    throw failure(
      "bad_file",
      `Beside its data files it holds ${namesOf(unsure)}, which may have rows too.`,
      "Say which to load with `member`.",
    );
  return chosen.toSorted((a, b) => (a.name < b.name ? -1 : 1));
}
