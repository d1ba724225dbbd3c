# frozen_string_literal: true

require "securerandom"
require "telekinesis/testing"

# Where the demo runs. Each stage has a stream's connection options, and may split a shard.
module Demo
  # The in-memory backend.
  class InMemory
    EVENTS = 200_000

    attr_reader :options

    def initialize
      @kinesis = Telekinesis::Testing::Backend.new
      @options = { stream: @kinesis.create_stream("demo", shards: 4), endpoint: @kinesis }
    end

    def to_s = "a stream of 4 shards in this process"
    def shared? = true
    def pause_millis = 10
    def split = @kinesis.split_shard(options[:stream])
  end

  # kinesalite and dynalite, on loopback.
  class Emulated
    EVENTS = 20_000

    attr_reader :options

    def initialize
      require_relative "../../test/support/emulator"
      @kinesis = Emulator.kinesalite
      @options = { stream: @kinesis.create_stream("demo", shards: 4), kinesis_endpoint: @kinesis.endpoint,
                   dynamodb_endpoint: Emulator.dynalite.endpoint }
    end

    def to_s = "a stream of 4 shards on kinesalite, with leases on dynalite"
    def shared? = true
    def pause_millis = 100
    def split = @kinesis.split_shard(options[:stream])
  end

  # A real stream, which is written to and otherwise left as it is.
  class YourStream
    EVENTS = 1000

    attr_reader :options

    def initialize(stream)
      @options = { stream: }
    end

    def to_s = "stream #{options[:stream]}"
    # It may have only one shard, so the second worker may get none.
    def shared? = false
    def pause_millis = 1000
    def split = nil
  end
end
