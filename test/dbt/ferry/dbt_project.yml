name: ferry
version: "1.0"
profile: ferry
on-run-end: "select 1"

models:
  ferry:
    staging:
      +materialized: view
    marts:
      +materialized: table
      +schema: marts
    loads:
      +materialized: incremental
      +schema: loads
  harbour:
    +schema: harbour

seeds:
  ferry:
    fares:
      +column_types: { route: varchar(8), price: "numeric(8,2)", deck: smallint }
