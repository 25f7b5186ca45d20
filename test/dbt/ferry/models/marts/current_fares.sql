{{ config(materialized='view') }}
select route, price from {{ ref('fare_history') }} where dbt_valid_to is null
