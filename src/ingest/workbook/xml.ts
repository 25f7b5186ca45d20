import { SaxesParser } from "saxes";
import { DaybookError, failure, messageOf } from "../../errors.ts";
import type { Member } from "../zip.ts";

export type Attributes = Readonly<Record<string, string | undefined>>;

/** Tags come without their namespace's prefix, which differs from writer to writer. */
export interface Visitor {
  readonly open?: (tag: string, attributes: Attributes) => void;
  readonly text?: (text: string) => void;
  readonly close?: (tag: string) => void;
  /** Asked between chunks. */
  readonly isDone?: () => boolean;
}

const local = (name: string): string => name.slice(name.indexOf(":") + 1);

/** Streams one part of a workbook. No entity that the part defines is expanded. */
export async function visitXml(part: Member, visitor: Visitor, signal: AbortSignal | undefined): Promise<void> {
  const parser = new SaxesParser<{ xmlns: false; position: false }>({ xmlns: false, position: false });
  // A writer may give one thing in two forms: a `Choice` for its own program, and a `Fallback` for every other.
  let choices = 0;
  const isWrapper = (tag: string): boolean => choices > 0 || tag === "AlternateContent" || tag === "Fallback";
  const onText = (text: string): void => (choices > 0 ? undefined : visitor.text?.(text));
  parser.on("opentag", ({ name, attributes }) => {
    const tag = local(name);
    if (tag === "Choice") choices++;
    if (!isWrapper(tag)) visitor.open?.(tag, attributes);
  });
  parser.on("closetag", ({ name }) => {
    const tag = local(name);
    if (!isWrapper(tag)) visitor.close?.(tag);
    if (tag === "Choice") choices--;
  });
  parser.on("text", onText);
  parser.on("cdata", onText);
  const decoder = new TextDecoder("utf-8", { fatal: true });
  try {
    for await (const chunk of part.read()) {
      signal?.throwIfAborted();
      parser.write(decoder.decode(chunk, { stream: true }));
      if (visitor.isDone?.()) return;
    }
    parser.close();
  } catch (error) {
    if (error instanceof DaybookError || signal?.aborted || (error as { syscall?: string }).syscall) throw error;
    throw failure(
      "bad_file",
      `It is a corrupt workbook (${part.name}: ${messageOf(error)}).`,
      "Open it, and save it again.",
    );
  }
}

/** Gathers the text of a string, which may come in runs. A phonetic guide is no part of it. */
export class RichText {
  private text = "";
  private isInText = false;
  private isInGuide = false;

  turn(tag: string, isOpen: boolean): void {
    if (tag === "t") this.isInText = isOpen;
    if (tag === "rPh") this.isInGuide = isOpen;
  }

  add(text: string): void {
    if (this.isInText && !this.isInGuide) this.text += text;
  }

  take(): string {
    const { text } = this;
    this.text = "";
    return unescapeCodes(text);
  }
}

/** A workbook spells a character that XML cannot hold as `_x000D_`. */
export function unescapeCodes(text: string): string {
  return text.replace(/_x([\da-f]{4})_/gi, (_, code) => String.fromCharCode(Number.parseInt(code, 16)));
}
