// A folder imports only from those before it in this list.
const LAYERS =
  "time sql ledger reads project plan files engines tables copies accounts kinds run proof dbt api server cli".split(
    " ",
  );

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
      from: { path: "^src/(errors|faults|secrets|text|collections|optional|assets|signals)\\.ts$" },
      to: { path: "^src/.+/" },
    },
    {
      name: "pure-folders-do-no-io",
      severity: "error",
      from: { path: "^src/(time|sql|ledger|reads|project|plan)/", pathNot: "^src/project/loader\\.ts$" },
      to: { path: "^(node:)?(fs|net|http|child_process)|@duckdb" },
    },
    {
      name: "engines-stay-in-their-folders",
      severity: "error",
      from: { path: "^src/", pathNot: "^src/engines/" },
      to: { path: "^src/engines/(duckdb|postgres)/|node_modules/(@duckdb|pg|pg-copy-streams|@types/pg)/" },
    },
  ],
  options: { tsPreCompilationDeps: true, doNotFollow: { path: "node_modules" } },
};
