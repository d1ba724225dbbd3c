# frozen_string_literal: true

require_relative "../test_helper"

# Users run these emulators too, so their gaps must stall and lose nothing.
class EmulatorsTest < Minitest::Test
  def setup
    @received = Queue.new
  end

  def put(emulator, stream, values)
    producer = Telekinesis::Producer::SyncProducer.create(stream:, endpoint: emulator.endpoint)

    assert_empty producer.put_all(values.map { [_1, _1] })
  end

  def start(kinesis, stream, tables: dynalite, **options)
    worker = Telekinesis::Consumer::KCL.new(stream:, app: stream, kinesis_endpoint: kinesis.endpoint,
                                            dynamodb_endpoint: tables.endpoint,
                                            idle_time_between_reads_in_millis: 100, **options) do
      Telekinesis::Consumer::Block.new { |records| records.each { @received << _1.data } }
    end
    defer { worker.shutdown }
    worker.tap { _1.run(true) }
  end

  def assert_receives(values)
    wait_until { @received.size >= values.size }

    assert_equal values.sort, Array.new(@received.size) { @received.pop }.sort
  end

  def batch(name) = Array.new(20) { "#{name}-#{_1}" }

  def assert_follows_resharding_from_latest(emulator)
    stream = emulator.create_stream(shards: 2)
    put(emulator, stream, batch("old"))
    emulator.split_shard(stream)
    # LATEST is exact only to the second when the first reply is slow, as it can be here.
    sleep 3
    worker = start(emulator, stream)
    wait_until { worker.stats.size == 3 && worker.stats.all? { |id, shard| id[-1] != "0" && shard[:lag] } }
    worker.shutdown

    put(emulator, stream, batch("stopped"))
    emulator.merge_shards(stream)
    put(emulator, stream, batch("merged"))
    start(emulator, stream)
    assert_receives batch("stopped") + batch("merged")
  end

  def test_kinesalite = assert_follows_resharding_from_latest(kinesalite)
  def test_kinesis_mock = assert_follows_resharding_from_latest(kinesis_mock)

  def test_moto
    stream = moto.create_stream(shards: 2)
    worker = start(moto, stream, tables: moto)
    put(moto, stream, batch("first"))
    assert_receives batch("first")
    worker.shutdown

    put(moto, stream, batch("second"))
    start(moto, stream, tables: moto)
    assert_receives batch("second")
  end
end
