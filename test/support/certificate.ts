import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";

/** Writes server.key and server.crt in `dir`, for a name such as "DNS:db.test". */
export function selfSigned(dir, name) {
  const request = `req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=${name} -keyout server.key -out server.crt`;
  execFileSync("openssl", request.split(" "), { cwd: dir, stdio: "pipe" });
  const [keyPath, certPath] = [join(dir, "server.key"), join(dir, "server.crt")];
  return { keyPath, certPath, key: readFileSync(keyPath), cert: readFileSync(certPath) };
}
