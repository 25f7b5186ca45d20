import { crc32, deflateRawSync } from "node:zlib";

function numbers(...fields) {
  return Buffer.concat(
    fields.map(([size, value]) => {
      const bytes = Buffer.alloc(size);
      bytes.writeUIntLE(value, 0, size);
      return bytes;
    }),
  );
}

/** A zip archive. A member may be `{ content, size, checksum, flags }`, to state what is not so. */
export function zipOf(members) {
  const [bodies, directory] = [[], []];
  let offset = 0;
  for (const [given, member] of Object.entries(members)) {
    const { content: own, ...stated } = member.content === undefined ? { content: member } : member;
    const [name, content] = [Buffer.from(given), Buffer.from(own)];
    const { size = content.length, checksum = crc32(content), flags = 0x800 } = stated;
    const packed = deflateRawSync(content);
    const common = numbers(
      [2, 20],
      [2, flags],
      [2, 8],
      [4, 0],
      [4, checksum],
      [4, packed.length],
      [4, size],
      [2, name.length],
      [2, 0],
    );
    bodies.push(Buffer.concat([Buffer.from("PK\x03\x04"), common, name, packed]));
    directory.push(
      Buffer.concat([Buffer.from("PK\x01\x02\x14\0"), common, Buffer.alloc(10), numbers([4, offset]), name]),
    );
    offset += bodies.at(-1).length;
  }
  const listed = Buffer.concat(directory);
  const end = numbers([4, 0], [2, bodies.length], [2, bodies.length], [4, listed.length], [4, offset], [2, 0]);
  return Buffer.concat([...bodies, listed, Buffer.from("PK\x05\x06"), end]);
}
