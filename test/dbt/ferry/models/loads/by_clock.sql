{{ config(unique_key='id') }}
select * from {{ ref('stg_bookings') }}
{% if is_incremental() %} where received_at >= current_date {% endif %}
