// A website's event API, which keeps seven days. Its events are made up, and the same each time.
import { createServer } from "node:http";

const DAY_MS = 86_400_000;
const KEPT_DAYS = 7;
const USERS = ["ana", "ben", "chen", "dara", "eli"];

export function eventsOn(day) {
  const number = Date.parse(day) / DAY_MS;
  return Array.from({ length: 40 + (number % 7) * 5 }, (_, index) => {
    const time = new Date(Date.parse(day) + index * 1_151_000).toISOString().slice(0, 19);
    // No zone, and from none to nine fractional digits.
    const fraction = "987654321".slice(0, index % 10);
    return { user: USERS[(index * index + number) % USERS.length], timestamp: fraction ? `${time}.${fraction}` : time };
  });
}

/** `GET /events/range?start_date=&end_date=` includes the start, and excludes the end. */
export function createApi({ now = Date.now, isDown = () => false } = {}) {
  return createServer((request, response) => {
    const url = new URL(request.url, "http://localhost");
    const [start, end] = ["start_date", "end_date"].map((name) => Date.parse(url.searchParams.get(name)));
    const answer = (status, body) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
    if (url.pathname !== "/events/range") return answer(404, { error: "Try /events/range." });
    if (Number.isNaN(start + end)) return answer(400, { error: "Give start_date and end_date as YYYY-MM-DD." });
    if (isDown(url)) return answer(500, { error: "Something went wrong." });
    const today = Math.floor(now() / DAY_MS) * DAY_MS;
    const days = Array.from({ length: KEPT_DAYS }, (_, back) => today - (KEPT_DAYS - back) * DAY_MS);
    return answer(
      200,
      days.filter((ms) => ms >= start && ms < end).flatMap((ms) => eventsOn(new Date(ms).toISOString().slice(0, 10))),
    );
  });
}
