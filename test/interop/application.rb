# frozen_string_literal: true

require "tempfile"
require_relative "../support/java_kcl"
require_relative "../support/emulator"

# A stream, a lease table, and a log of what Java's workers and ours have been given.
class Application
  include Wait

  # Both sides need the same one, or each would find the other's leases expired.
  FAILOVER_MILLIS = 5000
  PATIENCE = 180
  KEYS = 50

  Delivery = Struct.new(:worker, :shard_id, :key, :serial)

  attr_reader :written

  def initialize(kcl, shards:)
    @kcl = kcl
    @kinesis = Emulator.kinesis_mock
    @dynamodb = kcl == JavaKcl::V2 ? Emulator.dynalite : Emulator.moto
    @name = @kinesis.create_stream(shards:)
    @log = Tempfile.new("deliveries")
    @written = 0
    @newest = {}
    @workers = []
    at_exit { stop } # Ctrl-C skips a test's teardown, and does not reach the workers.
  end

  def start_java(**properties)
    executable = "#{RbConfig.ruby} #{__dir__}/java_processor.rb #{@log.path} java"
    keep @kcl.start(executable:, stream: @name, app: @name, kinesis: @kinesis.endpoint, dynamodb: @dynamodb.endpoint,
                    **JavaKcl::QUICK, workerId: "java", failoverTimeMillis: FAILOVER_MILLIS, **properties)
  end

  def start_ruby(**options)
    options = { stream: @name, app: @name, worker_id: "ruby", failover_time_millis: FAILOVER_MILLIS,
                kinesis_endpoint: @kinesis.endpoint, dynamodb_endpoint: @dynamodb.endpoint, **options }
    keep Subprocess.ruby("load ARGV.shift", "#{__dir__}/ruby_worker.rb", @log.path, JSON.generate(options))
  end

  def stop = @workers.select(&:running?).each(&:stop)

  # Each record's data is its serial number. Returns those.
  def write(count = 2 * KEYS)
    serials = (@written...(@written += count)).to_a
    entries = @kinesis.put_records(@name, serials.map { ["key-#{_1 % KEYS}", _1.to_s] })
    entries.each { @newest[_1["ShardId"]] = _1["SequenceNumber"] }
    serials
  end

  def split(...) = @kinesis.split_shard(@name, ...)

  def deliveries
    File.readlines(@log.path).map { |line| line.split.then { |*rest, serial| Delivery.new(*rest, Integer(serial)) } }
  end

  def serials_given_to(worker) = deliveries.select { _1.worker == worker }.map(&:serial).sort

  # The open shards that the worker holds.
  def shards_of(worker)
    leases.select { |_, lease| lease.dig("leaseOwner", "S") == worker }.keys & @kinesis.open_shard_ids(@name)
  end

  def await_checkpoints
    await("a checkpoint of every record") do
      stored = leases
      @newest.slice(*@kinesis.open_shard_ids(@name)).all? { |id, newest| stored.dig(id, "checkpoint", "S") == newest }
    end
  end

  def await(what)
    wait_until(what, timeout: PATIENCE) { sleep(0.2) && yield }
  rescue Expired => e
    raise Expired, [e.message, leases.inspect, *@workers.map { _1.output.lines.last(30).join }].join("\n")
  end

  private

  def keep(worker) = worker.tap { @workers << worker }

  def leases
    return {} unless @dynamodb.dynamodb("ListTables")["TableNames"].include?(@name)

    @dynamodb.scan(@name).to_h { [_1.dig("leaseKey", "S"), _1] }
  end
end
