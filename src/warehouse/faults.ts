import { codeOf, FatalError, messageOf } from "../errors.ts";

/** A full disk is the fault of no interval, and every later write would fail too. */
export function asFatal(error: unknown): unknown {
  const text = messageOf(error);
  const isFull =
    ["ENOSPC", "EFBIG", "EDQUOT"].includes(codeOf(error) ?? "") ||
    /No space left on device|File too large|quota exceeded/i.test(text);
  if (error instanceof FatalError || !(isFull || /^FATAL Error|Corrupt database file/.test(text))) return error;
  return new FatalError({
    code: isFull ? "disk_full" : "warehouse_fault",
    message: isFull ? `The disk is full: ${text.split("\n")[0]}.` : `The warehouse failed: ${text.split("\n")[0]}.`,
    hint: isFull
      ? "What was committed is safe. Free some space, and run again."
      : "Run again. If the file is damaged, restore it from a backup.",
  });
}
