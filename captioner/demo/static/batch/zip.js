// A zip file whose members are stored as they are (PKWARE's APPNOTE.TXT, section 4.3).

const UTF8_NAMES = 1 << 11;
const UNIX = 3 << 8; // Info-ZIP's unzip recodes the names in an archive that claims to be from DOS
const PLAIN_FILE = 0o100644 * 2 ** 16;
const MOST_BYTES = 2 ** 32 - 2 ** 24; // with room for the directory

const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
  return value;
});

export function crc32(bytes) {
  let value = -1;
  for (let index = 0; index < bytes.length; index++) value = CRC_TABLE[(value ^ bytes[index]) & 255] ^ (value >>> 8);
  return ~value >>> 0;
}

const short = (value) => [value & 255, (value >>> 8) & 255];
const long = (value) => [...short(value), ...short(value >>> 16)];
const bytes = (...fields) => new Uint8Array(fields.flat(Infinity));

// Each member is {name, content}, where the content is a Blob or a text.
export async function zip(members) {
  const now = new Date();
  const time = (now.getHours() << 11) | (now.getMinutes() << 5) | (now.getSeconds() >> 1);
  const date = ((now.getFullYear() - 1980) << 9) | ((now.getMonth() + 1) << 5) | now.getDate();
  const [parts, directory] = [[], []];
  let offset = 0;
  for (const member of members) {
    const name = [...new TextEncoder().encode(member.name)];
    const content = member.content instanceof Blob ? member.content : new TextEncoder().encode(member.content);
    const data = content instanceof Blob ? new Uint8Array(await content.arrayBuffer()) : content;
    const shared = [[20, UTF8_NAMES, 0, time, date].map(short), [crc32(data), data.length, data.length].map(long), [name.length, 0].map(short)];
    const header = bytes(long(0x04034b50), shared, name);
    directory.push([long(0x02014b50), short(UNIX | 20), shared, [0, 0, 0].map(short), long(PLAIN_FILE), long(offset), name]);
    parts.push(header, content);
    offset += header.length + data.length;
    if (offset > MOST_BYTES) throw new Error("it would pass 4 GB");
  }
  const listing = bytes(directory);
  const end = bytes(long(0x06054b50), [0, 0, members.length, members.length].map(short), long(listing.length), long(offset), short(0));
  return new Blob([...parts, listing, end], { type: "application/zip" });
}
