{% snapshot fare_history %}
{{ config(target_schema='main_marts', unique_key='route', strategy='check', check_cols=['price']) }}
select route, price from {{ ref('fares') }}
{% endsnapshot %}
