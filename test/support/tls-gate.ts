import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { connect, createSecureServer } from "node:http2";
import { onTestFinished } from "vitest";

/** Stands before a gRPC server as a hosted one would: it speaks TLS, and lets in only the bearer of `key`. */
export async function tlsGate(box, address, key, hasExpired = () => false) {
  const request = "req -x509 -newkey rsa:2048 -nodes -days 2 -addext";
  const openssl = (text) => execFileSync("openssl", text.split(" "), { cwd: box.dir, stdio: "pipe" });
  openssl(`${request} keyUsage=keyCertSign -subj /CN=authority -keyout ca.key -out ca.pem`);
  openssl(
    `${request} subjectAltName=DNS:gate.test -addext basicConstraints=CA:FALSE -subj /CN=gate.test -CA ca.pem -CAkey ca.key -keyout gate.key -out gate.pem`,
  );
  const ignore = () => {};
  const inner = connect(`http://${address}`).on("error", ignore);
  const server = createSecureServer({ key: box.read("gate.key"), cert: box.read("gate.pem") });
  server.on("stream", (stream, headers) => {
    stream.on("error", ignore);
    if (headers.authorization !== `Bearer ${key}` || hasExpired(headers[":path"])) {
      const refusal = { "content-type": "application/grpc", "grpc-status": 16, "grpc-message": "no such key" };
      return stream.respond(refusal, { endStream: true });
    }
    const passed = inner.request({ ...headers, ":scheme": "http" }).on("error", ignore);
    let trailers = {};
    passed.on("trailers", (given) => (trailers = given));
    passed.on("response", (answer) => {
      if (stream.destroyed) return;
      const isAll = "grpc-status" in answer;
      stream.respond(answer, { endStream: isAll, waitForTrailers: !isAll });
      if (!isAll) passed.pipe(stream.on("wantTrailers", () => stream.sendTrailers(trailers)));
    });
    stream.on("close", () => passed.close()).pipe(passed);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    inner.destroy();
  });
  return {
    TEMPORAL_ADDRESS: `127.0.0.1:${server.address().port}`,
    TEMPORAL_TLS: "true",
    TEMPORAL_TLS_SERVER_CA_CERT_PATH: box.path("ca.pem"),
    TEMPORAL_TLS_SERVER_NAME: "gate.test",
    TEMPORAL_API_KEY: key,
  };
}
