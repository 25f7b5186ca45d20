select 1 as wrong
where (select sum(amount) from {{ ref('fct_takings') }}) <> (select sum(amount) from {{ ref('priced') }})
