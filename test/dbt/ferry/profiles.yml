ferry:
  target: duckdb
  outputs:
    duckdb: { type: duckdb, path: ferry.duckdb }
    postgres:
      type: postgres
      host: 127.0.0.1
      port: "{{ env_var('PGPORT', '5432') | int }}"
      user: admin
      password: "{{ env_var('PGPASSWORD', '') }}"
      dbname: "{{ env_var('PGDATABASE', 'ferry') }}"
      schema: main
