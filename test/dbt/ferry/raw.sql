-- The tables that dbt's sources name.
create schema web;
create schema kiosk;
create table web.bookings (id integer, route text, seats integer, status text, sails_at timestamp, received_at timestamp);
insert into web.bookings values
  (1, '007', 2, 'paid', '2024-01-01 08:00', '2024-01-01 07:00'),
  (2, '012', 1, 'paid', '2024-01-01 18:00', '2024-01-03 09:00'),
  (3, '007', 4, 'refunded', '2024-01-02 08:00', '2024-01-02 07:30');
create table kiosk.bookings (id integer, route text, seats integer, status text, sails_at timestamp, received_at timestamp);
insert into kiosk.bookings values
  (101, '012', 3, 'paid', '2024-01-02 18:00', '2024-01-02 17:55'),
  (102, '007', 1, 'held', '2024-01-03 08:00', '2024-01-03 07:59');
