import { format } from "node:util";

const KEPT_CHARACTERS = 32_000;

/** What an attempt printed. Of a long output, the beginning and the end are kept. */
export class Output {
  private head = "";
  private tail = "";
  private dropped = 0;

  write(text: string): void {
    const room = KEPT_CHARACTERS - this.head.length;
    this.head += text.slice(0, room);
    this.tail += text.slice(room);
    this.dropped += Math.max(0, this.tail.length - KEPT_CHARACTERS);
    this.tail = this.tail.slice(-KEPT_CHARACTERS);
  }

  readonly log = (...parts: unknown[]): void => this.write(`${format(...parts)}\n`);

  get text(): string | undefined {
    if (this.dropped === 0) return this.head + this.tail || undefined;
    // Cut at whole words, so that no part of a secret escapes being recognised.
    return `${this.head.replace(/\S{1,4096}$/, "")}\n[${this.dropped} characters left out]\n${this.tail.replace(/^\S{1,4096}/, "")}`;
  }
}
