{{ config(alias='takings', post_hook='analyze {{ this }}') }}
with days as (select cast(sails_at as date) as day, amount from {{ ref('priced') }})
select day, sum(amount) as amount from days group by day
