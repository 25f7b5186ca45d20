import { useEffect, useState } from "preact/hooks";

/** All that is on show is in the address, so that any view can be shared. */
export interface Route {
  readonly pipeline?: string | undefined;
  readonly year?: string | undefined;
  readonly step?: string | undefined;
  readonly day?: string | undefined;
  /** An interval's start, or "opening". */
  readonly start?: string | undefined;
}

export function hrefOf(route: Route): string {
  const given = Object.entries(route).filter(([, value]) => value !== undefined);
  return `#${new URLSearchParams(given).toString().replaceAll("%3A", ":")}`;
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => addEventListener("hashchange", () => setHash(location.hash)), []);
  return Object.fromEntries(new URLSearchParams(hash.slice(1)));
}
