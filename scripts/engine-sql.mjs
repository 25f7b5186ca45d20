// The import rule's other half: SQL that only one engine takes must stay in src/engines/, behind a dialect or a connection.
import { readdirSync, readFileSync } from "node:fs";
import ts from "typescript";

const ONE_ENGINE = [
  /\b(read_(csv|json|parquet)|parquet_\w+|duckdb_\w+|make_timestamptz|epoch_(us|ms|ns)|struct_\w+|list_\w+|regexp_(full_match|matches)|try_cast|create_sort_key|md5_number\w*|json_serialize_sql|hash|typeof)\(/,
  /\b(all|into \S+) by name\b|\b(group|order) by all\b|\bcreate or replace temp|\* (exclude|replace) \(|^(attach|pragma|describe) /,
  /\bpg_[a-z]|\b(hashtextextended|format_type|to_jsonb)\(|\bcopy \(|\bfrom stdin\b/,
];

const found = [];
for (const name of readdirSync("src", { recursive: true })) {
  if (!name.endsWith(".ts") || name.startsWith("engines/")) continue;
  const file = ts.createSourceFile(name, readFileSync(`src/${name}`, "utf8"), ts.ScriptTarget.Latest, true);
  const visit = (node) => {
    const isText = ts.isStringLiteral(node) || ts.isTemplateLiteral(node);
    const match = isText && ONE_ENGINE.map((pattern) => pattern.exec(node.getText().slice(1))).find(Boolean);
    if (match) found.push(`src/${name}:${file.getLineAndCharacterOfPosition(node.getStart()).line + 1}: ${match[0]}`);
    ts.forEachChild(node, visit);
  };
  visit(file);
}
for (const place of found) console.error(`${place} is one engine's SQL. Move it to src/engines/.`);
process.exitCode = found.length === 0 ? 0 : 1;
