select * from {{ ref('stg_bookings') }}
{% if is_incremental() %} where {{ inside_interval('received_at') }} {% endif %}
