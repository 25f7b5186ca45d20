{{ config(unique_key='id') }}
select * from {{ ref('stg_bookings') }}
{{ newer_than_loaded('received_at') }}
