{{ config(materialized='ephemeral') }}
select * from {{ ref('stg_bookings') }} where status = 'paid'
