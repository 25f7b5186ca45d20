select bookings.*, 'web' as channel from {{ source('web', 'bookings') }}
union all
select k.*, 'kiosk' from {{ source('kiosk', 'bookings') }} k
