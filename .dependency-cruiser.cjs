// A folder imports only from those before it in this list.
const LAYERS = ["time", "proof", "api", "server", "cli"];

const layering = LAYERS.slice(0, -1).map((layer, at) => ({
  name: `${layer}-imports-only-from-above`,
  severity: "error",
  from: { path: `^src/${layer}/` },
  to: { path: `^src/(${LAYERS.slice(at + 1).join("|")})/` },
}));

module.exports = {
  forbidden: [
    ...layering,
    {
      name: "helpers-import-no-folder",
      severity: "error",
      from: { path: "^src/(errors|text|collections|optional|assets|signals)\\.ts$" },
      to: { path: "^src/.+/" },
    },
    {
      name: "pure-folders-do-no-io",
      severity: "error",
      from: { path: "^src/(time|pipeline|plan)/", pathNot: "^src/pipeline/loader\\.ts$" },
      to: { path: "^(node:)?(fs|net|http|child_process)|@duckdb" },
    },
    {
      name: "engines-stay-in-their-folders",
      severity: "error",
      from: { path: "^src/", pathNot: "^src/warehouse/(connect\\.ts|duckdb/|postgres/)" },
      to: { path: "^src/warehouse/(duckdb|postgres)/" },
    },
  ],
  options: { tsPreCompilationDeps: true, doNotFollow: { path: "node_modules" } },
};
