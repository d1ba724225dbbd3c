// What goes over the wire. The Java SDK asks for CBOR, and the others for JSON.

const { createHash } = require("node:crypto");
const { createRequire } = require("node:module");
const { crc32 } = require("node:zlib");

const cbor = createRequire(require.resolve("../../test/emulators/node_modules/kinesalite"))("cbor");

const JSON_1_1 = {
  type: "application/x-amz-json-1.1",
  decode: (bytes) => JSON.parse(bytes.toString()),
  encode: (value) => Buffer.from(JSON.stringify(value)),
  blob: (bytes) => bytes.toString("base64"),
  time: (millis) => millis / 1000,
};

const CBOR = {
  type: "application/x-amz-cbor-1.1",
  decode: (bytes) => cbor.decodeFirstSync(bytes),
  encode: (value) => cbor.encodeOne(value, { highWaterMark: 64 << 20 }),
  blob: (bytes) => bytes,
  time: (millis) => millis,
};

const md5 = (bytes) => createHash("md5").update(bytes).digest();
const uint32 = (number) => Buffer.from([number >>> 24, number >>> 16, number >>> 8, number]);

// One message of an event stream.
function frame(event, payload) {
  const fields = { ":message-type": "event", ":event-type": event, ":content-type": JSON_1_1.type };
  const header = ([name, value]) => `${String.fromCharCode(name.length)}${name}\x07\0${String.fromCharCode(value.length)}${value}`;
  const headers = Buffer.from(Object.entries(fields).map(header).join(""));
  const lengths = Buffer.concat([uint32(16 + headers.length + payload.length), uint32(headers.length)]);
  const head = Buffer.concat([lengths, uint32(crc32(lengths)), headers]);
  return Buffer.concat([head, payload, uint32(crc32(payload, crc32(head)))]);
}

// The KPL's aggregate of [key, data] pairs.
function pack(members) {
  const varint = (number) => (number < 128 ? [number] : [(number & 127) | 128, ...varint(number >> 7)]);
  const field = (tag, bytes) => Buffer.concat([Buffer.from([(tag << 3) | 2, ...varint(bytes.length)]), bytes]);
  const member = ([, data], index) => field(3, Buffer.concat([Buffer.from([8, ...varint(index)]), field(3, data)]));
  const message = Buffer.concat([...members.map(([key]) => field(1, Buffer.from(key))), ...members.map(member)]);
  return Buffer.concat([Buffer.from("f3899ac2", "hex"), message, md5(message)]);
}

module.exports = { CBOR, JSON_1_1, frame, md5, pack };
