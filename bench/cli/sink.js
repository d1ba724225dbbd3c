// A Kinesis stream that accepts every record and stores none. It prints its URL, and exits when standard input closes.
const PLACEMENT = JSON.stringify({ SequenceNumber: "49".padEnd(56, "5"), ShardId: "shardId-000000000000" });
const KEY = Buffer.from('"PartitionKey"');

async function serve(request, response) {
  const body = Buffer.concat(await request.toArray());
  const placements = [];
  for (let at = -1; (at = body.indexOf(KEY, at + 1)) >= 0; ) placements.push(PLACEMENT);
  response.setHeader("Content-Type", "application/x-amz-json-1.1");
  response.end(`{"FailedRecordCount":0,"Records":[${placements}]}`);
}

require("node:http").createServer(serve).listen(0, "127.0.0.1", function () {
  console.log(`http://127.0.0.1:${this.address().port}`);
});
process.stdin.on("end", () => process.exit()).resume();
