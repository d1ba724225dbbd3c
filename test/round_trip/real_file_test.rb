# frozen_string_literal: true

require_relative "../test_helper"
require "digest"
require "tmpdir"

# Real text and awkward values, through two worker processes, a split, a merge and a SIGKILL.
class RealFileTest < Minitest::Test
  LINES = 100_000
  KEYS = 1000
  AWKWARD = ["", (0..255).to_a.pack("C*"), "żółć 日本語 🚀", "\xF3\x89\x9A\xC2 not an aggregate, though it looks it".b,
             Random.new(1).bytes((1024 * 1024) - 3), "line\r\nbreaks\n"].freeze

  # Each batch is one append, made before its checkpoint.
  WORKER = <<~'RUBY'
    require "telekinesis"
    require "digest"
    stream, kinesis_endpoint, dynamodb_endpoint, path = ARGV
    out = File.open(path, "ab").tap { _1.sync = true }
    worker = Telekinesis::Consumer::KCL.new(stream:, app: stream, kinesis_endpoint:, dynamodb_endpoint:, max_records: 2000,
                                            failover_time_millis: 3000, initial_position_in_stream: "TRIM_HORIZON") do
      Telekinesis::Consumer::Block.new do |records|
        out.write(records.map { "\n#{_1.partition_key} #{_1.sequence_number} #{Digest::MD5.hexdigest(_1.data)};" }.join)
        puts "reading"
      end
    end
    worker.run
  RUBY

  def test_every_value_comes_back_byte_for_byte
    @stream = kinesalite.create_stream(shards: 2)
    @output = File.join(Dir.mktmpdir.tap { |directory| defer { FileUtils.rm_rf(directory) } }, "received")
    pairs = values.each_with_index.map { |value, index| [(index % KEYS).to_s, value] }
    quarters = pairs.each_slice((pairs.size / 4.0).ceil).to_a
    doomed, survivor = Array.new(2) { spawn_ruby(WORKER, @stream, kinesalite.endpoint, dynalite.endpoint, @output) }
    wait_until { dynalite.dynamodb("ListTables")["TableNames"].include?(@stream) && owners.size == 2 }

    produce(quarters[0])
    [doomed, survivor].each { _1.wait_for("reading") }
    kinesalite.split_shard(@stream)
    produce(quarters[1]) { doomed.signal("KILL") }
    produce(quarters[2])
    kinesalite.merge_shards(@stream)
    produce(quarters[3])
    wait_until(timeout: 180) { sleep(0.5) && received.size == pairs.size }

    assert_equal pairs.map { |key, value| [key, Digest::MD5.hexdigest(value)] }.tally,
                 received.map { |key, _, digest| [key, digest] }.tally
    assert_predicate survivor, :running?
  end

  private

  # Ruby's own library is on every machine that runs this.
  def values
    files = Dir.glob("**/*.rb", base: RbConfig::CONFIG["rubylibdir"]).sort
    lines = files.lazy.flat_map { File.binread(File.join(RbConfig::CONFIG["rubylibdir"], _1)).lines }.first(LINES)

    assert_equal LINES, lines.size
    lines.each_slice(LINES / 4).flat_map { _1 + AWKWARD }
  end

  def produce(pairs)
    producer = Telekinesis::Producer::AsyncProducer.create(stream: @stream, endpoint: kinesalite.endpoint,
                                                           request_timeout: 120)
    producer.put_all(pairs)
    yield if block_given?
    producer.close(timeout: 120)
  end

  def owners
    dynalite.scan(@stream).filter_map { _1.dig("leaseOwner", "S") }.uniq
  rescue Admin::Error
    [] # The table is still being created.
  end

  def received = File.read(@output).scan(/^(\d+) (\d+) (\h{32});$/).uniq
end
