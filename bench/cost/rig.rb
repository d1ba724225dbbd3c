# frozen_string_literal: true

require "securerandom"
require_relative "../canned_kinesis"
require_relative "clients"
require_relative "meter"

module CostBench
  # Runs one client on one workload, against a server of its own.
  class Rig
    DEFAULTS = { threads: 1, options: {} }.freeze

    # A peer that is missing or fails gives nil, and a warning.
    def measure(client, workload)
      serve(workload.merge(client.needs), client.tables) do |served|
        process = client.start(served)
        Meter.new(process, served).read(warm_up: client.warm_up, window: client.window)
      ensure
        process&.stop
      end
    rescue StandardError => e
      raise if client == Client::ALL[:telekinesis]

      warn "#{client.name} was not run: #{e.message.lines.last(20).map { _1.chomp[0, 250] }.join("\n")}"
      nil
    end

    def put_latency
      serve({ path: "async" }) do |served|
        process = Client.ruby("put_latency.rb", "WORKLOAD" => JSON.generate(served))
        raise process.output unless process.success?

        JSON.parse(process.stdout, symbolize_names: true)
      end
    end

    private

    def serve(workload, tables = nil)
      dynamodb = Emulator.public_send(tables).endpoint if workload[:path] == "consume"
      CannedKinesis.serve(**DEFAULTS.merge(workload, { dynamodb: })) do |served|
        FileUtils.touch(progress = File.join(served[:scratch], "progress"))
        env = served[:tls] ? { "SSL_CERT_FILE" => served[:pem] } : {}
        yield served.merge(progress:, env:, app: "bench-#{SecureRandom.hex(4)}")
      end
    end
  end
end
