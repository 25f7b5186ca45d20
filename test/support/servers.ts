import { existsSync } from "node:fs";
import { findProgram, startPostgres } from "./processes.mjs";
import { SHARED } from "./shared.ts";

const NEEDS = {
  initdb: "PostgreSQL: the warehouse suites on it, database() and Temporal",
  pgbouncer: "PostgreSQL behind a pooler",
  mysqld: "MySQL as an origin",
  sshd: "SFTP",
  temporal: "Temporal",
  weed: "S3",
  pyiceberg: "a lake as pyiceberg reads it",
  "trino-server": "a lake as Trino reads it, and steps on Trino",
  chromium: "the page in a browser",
};

/** Starts PostgreSQL for all suites, and names those that this machine cannot run. */
export default async function setup(project) {
  const absent = Object.keys(NEEDS).filter((program) => findProgram(program) === undefined);
  if (absent.length > 0 && process.env.DAYBOOK_TEST_ALL)
    throw new Error(`No suite may skip here, and these are not installed: ${absent.join(", ")}.`);
  if (!existsSync(SHARED) && process.env.DAYBOOK_TEST_ALL)
    throw new Error("No suite may skip here, and ../shared is not there.");
  if (!process.env.DAYBOOK_TEST_NEWER_INITDB && process.env.DAYBOOK_TEST_ALL)
    throw new Error("No suite may skip here, and DAYBOOK_TEST_NEWER_INITDB names no initdb of PostgreSQL 17 or later.");
  const postgres = absent.includes("initdb") ? undefined : await startPostgres();
  project.provide("postgres", postgres?.url ?? "");
  return async () => {
    await postgres?.stop();
    if (!process.env.DAYBOOK_TEST_ALL)
      console.log(
        "Skipped, as DAYBOOK_TEST_ALL is not set: the long tests, slow suites that are not named, and PostgreSQL's turn at the suites for each warehouse.",
      );
    for (const program of absent) console.log(`Skipped, as ${program} is not installed: ${NEEDS[program]}.`);
    if (!process.env.DAYBOOK_TEST_NEWER_INITDB)
      console.log("Skipped, as DAYBOOK_TEST_NEWER_INITDB is not set: values that PostgreSQL has from version 17.");
    if (!existsSync(SHARED)) console.log("Skipped, as ../shared is not there: the tests on outside data.");
  };
}
