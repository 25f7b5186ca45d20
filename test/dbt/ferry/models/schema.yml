sources:
  - name: web
    tables:
      - name: bookings
        description: Bookings from the website.
        columns:
          - name: id
            data_tests: [unique, not_null]
      - name: never_loaded
  - name: kiosk
    tables:
      - name: bookings

seeds:
  - name: ships
    columns:
      - name: call_sign
        data_tests: [unique]

models:
  - name: stg_bookings
    description: 'Every booking, with `${channel}` and "quotes".'
    columns:
      - name: status
        description: Where the payment stands.
        data_tests:
          - accepted_values:
              arguments: { values: [paid, refunded] }
              config: { severity: warn }
      - name: route
        data_tests:
          - relationships:
              arguments: { to: "ref('fares')", field: route }
          - unique:
              config: { where: "channel = 'kiosk'" }
      - name: seats
        data_tests:
          - at_most:
              arguments: { most: 2 }
              config: { error_if: "> 2", warn_if: "> 0" }
  - name: seat_counts
    config:
      enabled: "{{ target.type == 'duckdb' }}"
