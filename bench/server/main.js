// Usage: node main.js WORKLOAD_JSON
//
// A Kinesis that stores nothing, never throttles and never runs dry. It passes DynamoDB's calls on to an emulator,
// prints its URL, and exits when standard input closes.

const fs = require("node:fs");
const http = require("node:http");
const http2 = require("node:http2");
const { once } = require("node:events");
const { setTimeout: sleep } = require("node:timers/promises");
const { CBOR, JSON_1_1, frame } = require("./formats");
const { Stream } = require("./stream");

const workload = JSON.parse(process.argv[2]);
const stream = new Stream(workload);

async function answer(request, response) {
  const [service, operation] = (request.headers["x-amz-target"] ?? "").split(".");
  if (service.startsWith("DynamoDB")) return forward(request, response);

  const chunks = [];
  for await (const chunk of request) chunks.push(chunk);
  if (!service.startsWith("Kinesis")) return response.end(); // A peer's metrics.

  const format = request.headers["content-type"].includes("cbor") ? CBOR : JSON_1_1;
  const input = format.decode(Buffer.concat(chunks));
  if (operation === "SubscribeToShard") return subscribe(input, response);

  const [output] = await Promise.all([stream[operation](input, format), workload.delay_ms && sleep(workload.delay_ms)]);
  const body = Buffer.isBuffer(output) ? output : format.encode(output);
  response.writeHead(200, { "content-type": format.type, "content-length": body.length }).end(body);
}

function forward(request, response) {
  const headers = Object.fromEntries(Object.entries(request.headers).filter(([name]) => !name.startsWith(":")));
  const relay = (reply) => {
    const { connection, "keep-alive": _, ...kept } = reply.headers;
    reply.pipe(response.writeHead(reply.statusCode, kept));
  };
  request.pipe(http.request(workload.dynamodb, { method: "POST", headers }, relay).on("error", () => response.destroy()));
}

async function subscribe({ ShardId }, response) {
  response.writeHead(200, { "content-type": "application/vnd.amazon.eventstream" });
  response.write(frame("initial-response", JSON_1_1.encode({})));
  for (;;) {
    if (!response.write(frame("SubscribeToShardEvent", stream.event(ShardId)))) await once(response, "drain");
  }
}

function serve(request, response) {
  answer(request, response).catch((error) => {
    console.error(error);
    response.destroy();
  });
}

// Like Kinesis, it speaks HTTP/2 over TLS; `http2` is for the Java daemon, which insists on it without TLS too.
// Its windows are wide, so that a loopback upload never waits for them.
const WINDOW = 16 << 20;
const pem = workload.tls && fs.readFileSync(workload.pem);
const wide = { maxSessionMemory: 512, settings: { initialWindowSize: WINDOW } };
const plain = () => (workload.http2 ? http2.createServer(wide, serve) : http.createServer(serve));
const server = workload.tls ? http2.createSecureServer({ key: pem, cert: pem, allowHTTP1: true, ...wide }, serve) : plain();
server.on("session", (session) => session.setLocalWindowSize(WINDOW));
server.keepAliveTimeout = 60_000;
server.listen(0, "127.0.0.1", 4096, () => console.log(`http${workload.tls ? "s" : ""}://127.0.0.1:${server.address().port}`));
process.stdin.on("end", () => process.exit()).resume();
