// A processor for Amazon's Node.js library, which notes each call in $JOURNAL.
const fs = require("node:fs");
const kcl = require("../clients/node_modules/aws-kcl");

let shard;
const note = (call, more) => fs.appendFileSync(process.env.JOURNAL, `${JSON.stringify({ call, shard, ...more })}\n`);

function checkpoint(call, input, done) {
  input.checkpointer.checkpoint((error) => {
    note(call, { error });
    done();
  });
}

kcl({
  initialize(input, done) {
    shard = input.shardId;
    console.log("a line that is no part of the protocol");
    done();
  },
  processRecords(input, done) {
    for (const record of input.records) {
      note("record", { key: record.partitionKey, data: Buffer.from(record.data, "base64").toString() });
    }
    done();
  },
  shardEnded: (input, done) => checkpoint("ended", input, done),
  shutdownRequested: (input, done) => checkpoint("requested", input, done),
  leaseLost(_, done) {
    note("lost");
    done();
  },
}).run();
