import { TransientError } from "../../errors.ts";

/** Something that the work went by has moved since, so it must be done again. */
export class Conflict extends TransientError {
  readonly reason: string;

  constructor(reason: string) {
    const message = `Another writer changed the lake meanwhile: ${reason}.`;
    super({ code: "conflict", message, hint: "Nothing was committed. Run again." });
    this.reason = reason;
  }
}
