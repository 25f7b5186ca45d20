import { useEffect, useState } from "preact/hooks";

/** All that is on show is in the address, so that any view can be shared. */
export interface Route {
  /** Absent for a pipeline's own page, or the list of all. */
  readonly view?: "matrix" | "graph" | "history" | "step" | undefined;
  /** The search and the filter of the matrix or of the history, the matrix's last day and the history's page. */
  readonly search?: string | undefined;
  readonly only?: "problems" | undefined;
  readonly until?: string | undefined;
  readonly page?: string | undefined;
  /** The name that the step had in the link that led here. */
  readonly was?: string | undefined;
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

/** The same view, with no interval chosen. */
export function withoutInterval(route: Route): Route {
  return {
    ...route,
    was: undefined,
    day: undefined,
    start: undefined,
    step: route.view === "step" ? route.step : undefined,
  };
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => addEventListener("hashchange", () => setHash(location.hash)), []);
  return Object.fromEntries(new URLSearchParams(hash.slice(1)));
}
