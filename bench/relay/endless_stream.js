// Usage: node endless_stream.js SHARDS RECORD_BYTES
// A Kinesis stream that always has a full page, at almost no cost. It prints a port for HTTP/1.1 and one for HTTP/2,
// which the Java KCL insists on, and exits when standard input closes.
const [shards, recordBytes] = process.argv.slice(2).map(Number);
const ARN = "arn:aws:kinesis:us-east-1:000000000000:stream/bench";
const PAGE_RECORDS = Math.min(5000, Math.floor(5e6 / recordBytes));
const STAMP = "#".repeat(12);

const edge = (index) => (2n ** 128n * BigInt(index)) / BigInt(shards);
const Shards = Array.from({ length: shards }, (_, index) => ({
  ShardId: `shardId-${String(index).padStart(12, "0")}`,
  HashKeyRange: { StartingHashKey: `${edge(index)}`, EndingHashKey: `${edge(index + 1) - 1n}` },
  SequenceNumberRange: { StartingSequenceNumber: "1" },
}));

// Each page is this one, with its number written over the stamps.
const template = Buffer.from(JSON.stringify({
  Records: Array.from({ length: PAGE_RECORDS }, (_, index) => ({
    Data: require("node:crypto").randomBytes(recordBytes).toString("base64"),
    PartitionKey: `user-${index % 1000}`,
    SequenceNumber: `49${"5".repeat(36)}${STAMP}${String(index).padStart(6, "0")}`,
    ApproximateArrivalTimestamp: Date.now() / 1000,
  })),
  NextShardIterator: STAMP,
  MillisBehindLatest: 3600000,
}));
const stamps = [];
for (let at = -1; (at = template.indexOf(STAMP, at + 1)) >= 0; ) stamps.push(at);

const operations = {
  ListShards: () => ({ Shards }),
  GetShardIterator: () => ({ ShardIterator: "0" }),
  DescribeStreamSummary: () => ({
    StreamDescriptionSummary: {
      StreamName: "bench", StreamARN: ARN, StreamStatus: "ACTIVE", RetentionPeriodHours: 24,
      StreamCreationTimestamp: 1700000000, EnhancedMonitoring: [], OpenShardCount: shards,
    },
  }),
  GetRecords({ ShardIterator }) {
    const page = Buffer.from(template);
    const stamp = String(Number(ShardIterator) + 1).padStart(STAMP.length, "0");
    for (const at of stamps) page.latin1Write(stamp, at);
    return page;
  },
};

async function serve(request, response) {
  const body = JSON.parse(Buffer.concat(await request.toArray()));
  const reply = operations[request.headers["x-amz-target"].split(".")[1]](body);
  response.setHeader("Content-Type", "application/x-amz-json-1.1");
  response.end(Buffer.isBuffer(reply) ? reply : JSON.stringify(reply));
}

for (const protocol of ["http", "http2"]) {
  require(`node:${protocol}`).createServer({ maxSessionMemory: 1000 }, serve).listen(0, "127.0.0.1", function () {
    console.log(`${protocol} http://127.0.0.1:${this.address().port}`);
  });
}
process.stdin.on("end", () => process.exit()).resume();
