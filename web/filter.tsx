import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { hrefOf, type Route, withoutInterval } from "./route.ts";

/** A search and a filter, which live in the address. */
export function Filter({ route, search, only }: { route: Route; search: string; only: string }): JSX.Element {
  const go = (change: Route): void =>
    location.replace(hrefOf({ ...withoutInterval(route), page: undefined, ...change }));
  const box = useRef<HTMLInputElement>(null);
  // The address lags behind the keys, so the box follows it only once it is the latest.
  useEffect(() => {
    const latest = new URLSearchParams(location.hash.slice(1)).get("search") ?? "";
    if (box.current !== null && box.current.value !== latest) box.current.value = latest;
  }, [route.search]);
  return (
    <>
      <input
        ref={box}
        type="search"
        maxLength={200}
        aria-label={search}
        placeholder={search}
        onInput={(event): void => go({ search: event.currentTarget.value || undefined })}
      />
      <label>
        <input
          type="checkbox"
          checked={route.only === "problems"}
          onChange={(event): void => go({ only: event.currentTarget.checked ? "problems" : undefined })}
        />{" "}
        {only}
      </label>
    </>
  );
}
