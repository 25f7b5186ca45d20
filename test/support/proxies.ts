import { once } from "node:events";
import { connect, createServer } from "node:net";
import { onTestFinished } from "vitest";

/** A way to a PostgreSQL server on which connections can be made to pass no more bytes, without being closed. */
export async function gateTo(url) {
  const to = new URL(url);
  const pairs = new Set();
  let isHung = false;
  const server = createServer({ allowHalfOpen: true }, (client) => {
    const pair = { isHung, sockets: [client, connect(Number(to.port), to.hostname)] };
    pairs.add(pair);
    for (const [from, other] of [pair.sockets, pair.sockets.toReversed()])
      from
        .on("data", (bytes) => pair.isHung || other.write(bytes))
        .on("end", () => pair.isHung || other.end())
        .on("error", () => other.destroy());
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  const closeAll = () => {
    for (const { sockets } of pairs) for (const socket of sockets) socket.destroy();
  };
  onTestFinished(() => {
    server.close();
    closeAll();
  });
  const through = Object.assign(new URL(url), { port: server.address().port, search: "connect_timeout=1" });
  /** As a firewall does that has forgotten them. New connections work. */
  const dropOpen = () => {
    for (const pair of pairs) pair.isHung = true;
  };
  return {
    url: through.href,
    dropOpen,
    hang() {
      isHung = true;
      dropOpen();
    },
    recover() {
      isHung = false;
      closeAll();
    },
  };
}
