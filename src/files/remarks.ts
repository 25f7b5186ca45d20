import { plural } from "../text.ts";

/** Something about a file that is no fault, and that the user should hear of. */
export interface Remark {
  /** Remarks on one topic are told as one. */
  readonly topic: string;
  readonly text: string;
  /** It is about the step's declaration, so it is told once and not at each load. */
  readonly isOnce?: boolean;
}

/** Gathers the remarks on a batch of files. */
export class Remarks {
  private readonly byTopic = new Map<string, { first: Remark; files: Set<string> }>();

  on(file: { readonly name: string }): (remark: Remark) => void {
    return (remark): void => {
      const place = /^line \d/.test(remark.text) ? `${file.name},` : `${file.name}:`;
      const known = this.byTopic.get(remark.topic) ?? {
        first: { ...remark, text: `${place} ${remark.text}` },
        files: new Set(),
      };
      known.files.add(file.name);
      this.byTopic.set(remark.topic, known);
    };
  }

  get all(): Remark[] {
    return [...this.byTopic.values()].map(({ first, files }) =>
      files.size === 1
        ? first
        : { ...first, text: `${first.text} The same goes for ${plural(files.size - 1, "more file")}.` },
    );
  }
}
