select 'north' as quay, '007' as route union all select 'south', '012'
