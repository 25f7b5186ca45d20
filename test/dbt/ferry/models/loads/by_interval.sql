-- Not: where received_at > (select max(received_at) from {{ this }})
{{ config(unique_key='id') }}
select * from {{ ref('stg_bookings') }}
{% if is_incremental() %} where {{ inside_interval('received_at') }} {% endif %}
