def model(dbt, session):
    return dbt.ref("stg_bookings").aggregate("route, count(*) as bookings", "route")
