import { cpSync, existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { generatedPages } from "../../scripts/reference.mjs";
import { BIN, longTest, ROOT, sandbox } from "../support/sandbox.ts";

const PAGES = [
  "README.md",
  "CHANGELOG.md",
  ...readdirSync(join(ROOT, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
const textOf = (page) => readFileSync(join(ROOT, page), "utf8");

/** A shell example is followed by a `text` block of lines that it prints, in their order. */
const printedBy = (rest) => /^\s*```text\n([^`]*)```/.exec(rest)?.[1].split("\n").filter(Boolean);
const squeezed = (line) => line.trim().replace(/ +/g, " ");

/** A block marked `test` is run, in a copy of the folder named after that word. Any other `ts` block is a pipeline. */
const BLOCKS = PAGES.flatMap((page) =>
  [...textOf(page).matchAll(/^```(ts|sh)( test)? ?(\S*)\n([\s\S]*?)^```/gm)].map(
    ({ 0: all, 1: language, 2: isRun, 3: folder, 4: code, index, input }) => ({
      page,
      language,
      isRun,
      folder,
      code,
      printed: printedBy(input.slice(index + all.length)),
    }),
  ),
);

test.each(BLOCKS.filter(({ language, isRun }) => language === "ts" && !isRun))(
  "a pipeline in $page passes check with no warning",
  async ({ code }) => {
    const box = await sandbox();
    box.write({ "pipeline.ts": code });
    expect((await box.cli("check", "--json")).json).toMatchObject({ ok: true, findings: [] });
  },
);

longTest.each(BLOCKS.filter(({ isRun }) => isRun))(
  "a $language example in $page runs",
  async ({ language, folder, code, printed }) => {
    const box = await sandbox();
    if (folder) cpSync(join(ROOT, folder), box.dir, { recursive: true });
    box.write({ "example.mjs": code, "node_modules/.keep": "" });
    symlinkSync(ROOT, box.path("node_modules/daybook"));
    const command =
      language === "ts"
        ? [process.execPath, "example.mjs"]
        : ["sh", "-ec", `daybook() { '${process.execPath}' '${BIN}' "$@"; }\n${code}`];
    const ended = await box.start([], { command }).done;
    expect(ended).toMatchObject({ code: 0, stderr: "" });
    if (language !== "sh") return;
    const lines = ended.stdout.split("\n").map(squeezed);
    for (const line of printed.map(squeezed)) {
      expect(lines).toContain(line);
      lines.splice(0, lines.indexOf(line) + 1);
    }
  },
);

const anchorsOf = (page) =>
  [...textOf(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

test.each(PAGES)("the links in %s lead somewhere", (page) => {
  const broken = [...textOf(page).matchAll(/\]\((?!http)([^)#]*)#?([^)]*)\)/g)].filter(([, path, anchor]) => {
    const target = path === "" ? page : join(dirname(page), path);
    return !existsSync(join(ROOT, target)) || (anchor !== "" && !anchorsOf(target).includes(anchor));
  });
  expect(broken.map(([link]) => link)).toEqual([]);
});

test("the pages of options and commands are what `npm run reference` makes of the code", async () => {
  // The formatter pads tables.
  const unpadded = (text) => text.replace(/ +/g, " ").replace(/-{3,}/g, "---");
  for (const [page, text] of Object.entries(await generatedPages()))
    expect(unpadded(textOf(page))).toBe(unpadded(text));
});

test("each code of an error that stops a command has a place in troubleshooting", () => {
  const source = readdirSync(join(ROOT, "src"), { recursive: true })
    .filter((path) => path.endsWith(".ts"))
    .map((path) => textOf(`src/${path}`))
    .join("");
  const codes = [...source.matchAll(/(?:refusal\(|FatalError\(\s*\{\s*code:)\s*"(\w+)"/g)].map(([, code]) => code);
  expect(codes).toContain("needs_rebuild");
  const page = textOf("docs/troubleshooting.md");
  expect([...new Set(codes)].filter((code) => !page.includes(`\`${code}\``))).toEqual([]);
});

test("the README's pipeline is the example that its commands run", () => {
  expect(BLOCKS.find(({ language }) => language === "ts").code).toBe(textOf("examples/late-row/pipeline.ts"));
});

test.each(["idempotent", "upsert", "deduplicate", "CDC", "SCD type 2"])("a search for %s finds a heading", (term) => {
  const headings = PAGES.filter((page) => page.startsWith("docs/")).flatMap((page) => textOf(page).match(/^#+ .*/gm));
  expect(headings.join("\n").toLowerCase()).toContain(term.toLowerCase());
});
