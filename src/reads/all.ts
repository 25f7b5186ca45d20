// Each line registers a way to read.
export { afterRead } from "./after.ts";
export { asOfRead } from "./as-of.ts";
export { byColumnRead } from "./by-column.ts";
export { directRead } from "./direct.ts";
export { intervalRead } from "./interval.ts";
export { overlapRead } from "./overlap.ts";
export { pastRead } from "./past.ts";
export { perRead } from "./per.ts";
export { throughRead } from "./through.ts";
export { versionsRead } from "./versions.ts";
export { wholeRead } from "./whole.ts";
