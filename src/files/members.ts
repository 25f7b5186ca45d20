import { posix } from "node:path";
import { failure } from "../errors.ts";
import { clip, listSome } from "../text.ts";
import { inputFormatOfName } from "./endings.ts";
import type { Remark } from "./remarks.ts";
import { isData, matching } from "./stores/glob.ts";
import type { Member } from "./zip.ts";

/** The members of an archive to load, by name. A `glob` with no slash is matched in every folder. */
export function chooseMembers(
  members: readonly Member[],
  glob: string | undefined,
  remark: (remark: Remark) => void,
): Member[] {
  // macOS adds a twin of each file, under the same ending.
  const own = members.filter(({ name }) => !/(^|\/)(__MACOSX\/|\.[^/]*$)/.test(name) && isData(name, glob ?? "*"));
  const isChosen = ({ name }: Member): boolean =>
    glob === undefined
      ? inputFormatOfName(name) !== undefined
      : matching([glob.includes("/") ? name : posix.basename(name)], glob).length > 0;
  const [chosen, left] = [own.filter(isChosen), own.filter((member) => !isChosen(member))];
  const names = listSome(
    left.map(({ name }) => clip(name, 80)),
    10,
  );
  if (chosen.length === 0) {
    const lack = glob === undefined ? "has no data file" : `has no member that matches ${glob}`;
    throw failure(
      "bad_file",
      `The archive ${lack}. It ${left.length === 0 ? "is empty" : `holds ${names}`}.`,
      "Say which to load with `member`.",
    );
  }
  if (glob === undefined && left.length > 0)
    remark({
      topic: "members",
      text: `It also holds ${names}, which ${left.length === 1 ? "has" : "have"} no data file's ending. Say which to load with \`member\`.`,
    });
  return chosen.toSorted((a, b) => (a.name < b.name ? -1 : 1));
}
