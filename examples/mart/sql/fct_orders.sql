with totals as (
  select order_id, sum(amount) as total
  from {{ ref('stg_lines') }}
  group by order_id
)
select o.order_id, o.customer_id, o.placed_at, c.tier, t.total
from {{ ref('stg_orders') }} as o
left join totals as t on t.order_id = o.order_id
left join {{ ref('dim_customers') }} as c
  on c.customer_id = o.customer_id
  and o.placed_at >= c._valid_from
  and (o.placed_at < c._valid_to or c._valid_to is null)
