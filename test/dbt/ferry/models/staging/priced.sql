{{ config(materialized='ephemeral') }}
-- Each paid booking, with what it cost.
select p.*, seats * {{ ref('fares') }}.price as amount
from {{ ref('paid') }} as p join {{ ref('fares') }} on {{ ref('fares') }}.route = p.route
