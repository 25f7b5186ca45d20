{{ config(unique_key='id', full_refresh=false) }}
select * from {{ ref('stg_bookings') }}
{% if is_incremental() %} where id not in (select id from {{ this }}) {% endif %}
