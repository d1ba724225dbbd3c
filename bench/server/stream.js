// The operations of Kinesis, on one endless stream.

const fs = require("node:fs");
const { JSON_1_1, md5, pack } = require("./formats");

const ARN = "arn:aws:kinesis:us-east-1:000000000000:stream/bench";
const CREATED = 1_700_000_000_123;
const PAGE = { records: 5000, bytes: 10 << 20 };
const EVENT = { records: 1000, bytes: 1 << 20 };
const AGGREGATE_BYTES = 50 << 10;
// A sequence number has 56 digits: these, the number of its page, and its place in the page.
const PREFIX = "49590338271490256608559692538361571095921";
const PAGE_DIGITS = 10;

const pad = (number, digits) => String(number).padStart(digits, "0");
const sequenceNumber = (place) => PREFIX + pad(0, PAGE_DIGITS) + pad(place, 5);
const shardId = (index) => `shardId-${pad(index, 12)}`;
const FIRST_SHARD = shardId(0);
const remember = (map, key, make) => map.get(key) ?? map.set(key, make()).get(key);

class Stream {
  #templates = new Map();
  #owners = new Map();
  #readAt = new Map();
  #pagesServed = 0;

  constructor(workload) {
    this.workload = workload;
    const corpus = fs.readFileSync(workload.corpus);
    this.keys = fs.readFileSync(workload.keys, "utf8").trim().split("\n");
    this.values = Array.from({ length: corpus.length / workload.bytes }, (_, index) =>
      corpus.subarray(index * workload.bytes, (index + 1) * workload.bytes));
    this.width = (1n << 128n) / BigInt(workload.shards);
  }

  DescribeStreamSummary(_, format) {
    const summary = {
      StreamName: "bench", StreamARN: ARN, StreamStatus: "ACTIVE", RetentionPeriodHours: 24, EnhancedMonitoring: [],
      StreamCreationTimestamp: format.time(CREATED), OpenShardCount: this.workload.shards,
      StreamModeDetails: { StreamMode: "PROVISIONED" }, MaxRecordSizeInKiB: 10 << 10,
    };
    return { StreamDescriptionSummary: summary };
  }

  DescribeStreamConsumer({ ConsumerName }, format) {
    const consumer = {
      ConsumerName, ConsumerARN: `${ARN}/consumer/${ConsumerName}:1`, ConsumerStatus: "ACTIVE", StreamARN: ARN,
      ConsumerCreationTimestamp: format.time(CREATED),
    };
    return { ConsumerDescription: consumer };
  }

  ListShards() {
    const { shards } = this.workload;
    const start = (index) => (index === shards ? 1n << 128n : BigInt(index) * this.width);
    const shard = (_, index) => ({
      ShardId: shardId(index),
      HashKeyRange: { StartingHashKey: `${start(index)}`, EndingHashKey: `${start(index + 1) - 1n}` },
      SequenceNumberRange: { StartingSequenceNumber: sequenceNumber(0) },
    });
    return { Shards: Array.from({ length: shards }, shard) };
  }

  // It names the right shard, or a producer would send its aggregates again.
  PutRecord({ PartitionKey: key, ExplicitHashKey: hashKey }, _, place = 0) {
    const owner = (hash) => shardId(Math.min(Number(BigInt(hash) / this.width), this.workload.shards - 1));
    const byKey = () => remember(this.#owners, key, () => owner(`0x${md5(key).toString("hex")}`));
    const ShardId = this.workload.shards === 1 ? FIRST_SHARD : hashKey ? owner(hashKey) : byKey();
    return { SequenceNumber: sequenceNumber(place), ShardId };
  }

  PutRecords({ Records }, format) {
    return { FailedRecordCount: 0, Records: Records.map((entry, place) => this.PutRecord(entry, format, place)) };
  }

  GetShardIterator({ ShardId }) {
    return { ShardIterator: ShardId };
  }

  // With a rate, a shard is caught up, and holds what has arrived since it was last read.
  GetRecords({ ShardIterator: shard, Limit = Infinity }, format) {
    const { rate } = this.workload;
    const seconds = (Date.now() - (this.#readAt.get(shard) ?? Date.now())) / 1000;
    this.#readAt.set(shard, Date.now());
    const records = Math.min(Limit, PAGE.records, rate == null ? Infinity : Math.round(seconds * 10) * rate / 10);
    const rest = { NextShardIterator: shard, MillisBehindLatest: rate == null ? 60_000 : 0 };
    return this.#page(shard, format, { ...PAGE, records }, rest);
  }

  event(shard) {
    const rest = { ContinuationSequenceNumber: sequenceNumber(99_999), MillisBehindLatest: 60_000 };
    return this.#page(shard, JSON_1_1, EVENT, rest);
  }

  // A page is encoded once. Each copy gets its shard and later sequence numbers.
  #page(shard, format, most, rest) {
    const { body, numbers, iterators } = remember(this.#templates, format.type + most.records, () => {
      const body = format.encode({ Records: this.#records(format, most), ...rest });
      return { body, numbers: offsets(body, PREFIX), iterators: offsets(body, shard) };
    });
    const copy = Buffer.from(body);
    const digits = Buffer.from(pad(++this.#pagesServed, PAGE_DIGITS));
    for (const offset of numbers) copy.set(digits, offset + PREFIX.length);
    for (const offset of iterators) copy.write(shard, offset);
    return copy;
  }

  #records(format, most) {
    const { bytes, aggregate } = this.workload;
    const members = aggregate ? Math.floor(AGGREGATE_BYTES / (bytes + 50)) : 1;
    const pair = (index) => [this.keys[index % this.keys.length], this.values[index % this.values.length]];
    const record = (_, place) => {
      const pairs = Array.from({ length: members }, (_, member) => pair(place * members + member));
      return {
        ApproximateArrivalTimestamp: format.time(CREATED + place),
        Data: format.blob(aggregate ? pack(pairs) : pairs[0][1]),
        PartitionKey: pairs[0][0],
        SequenceNumber: sequenceNumber(place),
      };
    };
    const fitting = Math.min(most.bytes / bytes, PAGE.records) / members;
    return Array.from({ length: Math.min(most.records, Math.max(1, Math.floor(fitting))) }, record);
  }
}

function offsets(body, text) {
  const found = [];
  for (let at = body.indexOf(text); at >= 0; at = body.indexOf(text, at + 1)) found.push(at);
  return found;
}

module.exports = { Stream };
