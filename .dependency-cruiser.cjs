// A folder imports only from those before it in this list. `serve` is a runner that works through the commands of `api`.
const LAYERS = [
  "time sql ledger reads project plan drivers ingest warehouses tables lifecycle origins sources writers accounts kinds engine",
  "runners/local runners/temporal environments proof dbt api runners/serve server cli",
].flatMap((names) => names.split(" "));

const layering = LAYERS.slice(0, -1).map((layer, at) => ({
  name: `${layer}-imports-only-from-above`,
  severity: "error",
  from: { path: `^src/${layer}/` },
  to: { path: `^src/(${LAYERS.slice(at + 1).join("|")})/` },
}));

module.exports = {
  forbidden: [
    ...layering,
    { name: "no-circles", severity: "error", from: { path: "^src/" }, to: { circular: true } },
    {
      name: "helpers-import-no-folder",
      severity: "error",
      from: { path: "^src/[^/]+\\.ts$", pathNot: "^src/(index|testing)\\.ts$" },
      to: { path: "^src/.+/" },
    },
    {
      name: "pure-folders-do-no-io",
      severity: "error",
      from: { path: "^src/(time|sql|ledger|reads|project|plan)/", pathNot: "^src/project/(loader|modules)\\.ts$" },
      to: { path: "^(node:)?(fs|net|http|child_process)|@duckdb" },
    },
    {
      name: "drivers-stay-in-their-folders",
      severity: "error",
      from: {
        path: "^src/",
        pathNot:
          "^src/(drivers/|warehouses/|ingest/(typing/|staged-files)|origins/(postgres|mysql|mirror)/|origins/database|writers/sync/differences)",
      },
      to: { path: "^src/(drivers|warehouses)/(duckdb|postgres)/|node_modules/(@duckdb|pg|pg-copy-streams|@types/pg)/" },
    },
    {
      name: "only-kinds-choose-a-source",
      severity: "error",
      from: { path: "^src/", pathNot: "^src/(sources|kinds)/" },
      to: { path: "^src/sources/(arrivals/|mirror/|extracts/|(external|files|chain)\\.ts)" },
    },
  ],
  options: { tsPreCompilationDeps: true, doNotFollow: { path: "node_modules" } },
};
