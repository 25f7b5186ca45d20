{{ config(severity='warn') }}
select id from {{ ref('stg_bookings') }} where status = 'held'
