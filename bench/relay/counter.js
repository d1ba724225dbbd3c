// A processor for Amazon's Node.js library. It decodes each record, checkpoints each batch, and counts in $TALLY.
const fs = require("node:fs");
const kcl = require("../../test/relay/clients/node_modules/aws-kcl");

const skip = (_, done) => done();

kcl({
  initialize: skip,
  leaseLost: skip,
  shardEnded: skip,
  processRecords({ records, checkpointer }, done) {
    for (const record of records) Buffer.from(record.data, "base64");
    fs.appendFileSync(process.env.TALLY, `${records.length}\n`);
    checkpointer.checkpoint(() => done());
  },
}).run();
