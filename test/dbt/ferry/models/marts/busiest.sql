{{ config(enabled=target.type == 'duckdb') }}
select max(bookings) as bookings from {{ ref('seat_counts') }}
