import type { Passage } from "./library.ts";
import { lineAt, TAG, wordsOf } from "./tags.ts";

/** A comment that prints nothing, and has each passage begin on a line of its own. */
const SEPARATOR = "{#\n#}";

type Place = Pick<Passage, "file" | "line">;

/** A template's text once macros are copied into it, and the way back to the files and lines that it came from. */
export class SourceMap {
  readonly text: string;
  private readonly passages: readonly Passage[];

  constructor(passages: readonly Passage[]) {
    this.passages = passages;
    this.text = passages.map(({ text }) => text).join(SEPARATOR);
  }

  /** Where a line of `text` came from. */
  ofLine(given: number): Place {
    let rest = given;
    for (const { text, file, line } of this.passages) {
      const lines = lineAt(text, text.length);
      if (rest <= lines) return { file, line: line + rest - 1 };
      rest -= lines;
    }
    return { file: undefined, line: given };
  }

  /** The first tag that has a name, or a string with that text. */
  ofWord(word: string): Place {
    if (this.passages.length === 1) return { file: undefined, line: 1 };
    const forms = [word, `'${word}'`, `"${word}"`];
    const tag = [...this.text.matchAll(TAG)].find(([each]) => wordsOf(each).some((own) => forms.includes(own)));
    return tag === undefined ? { file: undefined, line: 1 } : this.ofLine(lineAt(this.text, tag.index));
  }

  /** The line that printed the character at `offset` of a rendering: the one with the longest plain text that fits there. */
  ofOutput(output: string, offset: number): Place | undefined {
    if (this.passages.length === 1) return undefined;
    const lines = this.text.replace(TAG, (tag) => `\0${tag.replace(/[^\n]/g, "")}`).split("\n");
    const fits = (piece: string): boolean => {
      const at = output.lastIndexOf(piece, offset);
      return piece !== "" && at >= 0 && at + piece.length > offset;
    };
    const [best] = lines
      .flatMap((line, at) =>
        line
          .split("\0")
          .filter(fits)
          .map(({ length }) => ({ at, length })),
      )
      .sort((a, b) => b.length - a.length);
    return best && this.ofLine(best.at + 1);
  }
}
