-- One user's sessions. Thirty minutes of silence ends one.
with gaps as (
  select seen_at, seen_at - lag(seen_at) over (order by seen_at) as silence
  from {{ rows_per('events') }}
), numbered as (
  select seen_at, count(*) filter (where silence >= interval '30 minutes') over (order by seen_at) as session
  from gaps
)
select min(seen_at) as began_at, max(seen_at) as ended_at, count(*) as events
from numbered
group by session
