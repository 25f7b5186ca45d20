select route, quay, count(*) as bookings, max(valid_from) as priced_at
from {{ ref('paid') }} join {{ ref('harbour', 'routes') }} using (route) join {{ ref('fares') }} using (route)
group by route, quay
