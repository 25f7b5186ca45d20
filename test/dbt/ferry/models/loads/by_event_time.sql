
{{ config(unique_key='id') }}
select * from {{ ref('stg_bookings') }}
{% if is_incremental() %}
where sails_at > (select max(sails_at) from {{ this }})
{% endif %}
