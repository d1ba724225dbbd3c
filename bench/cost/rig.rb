# frozen_string_literal: true

require "English"
require "random/formatter"
require_relative "clients"
require_relative "meter"

module CostBench
  # Runs one client on one workload, against a server of its own.
  class Rig
    DEFAULTS = { bytes: 100, shards: 8, threads: 1, aggregate: false, options: {} }.freeze
    CORPUS_BYTES = 512 << 10
    KEYS = 10_000
    CERTIFICATE = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=bench " \
                  "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE -keyout -"

    def initialize(scratch)
      @scratch = scratch
      @pem = write("server.pem", IO.popen(CERTIFICATE, err: File::NULL, &:read))
      @runs = 0
    end

    # A peer that is missing or fails gives nil, and a warning.
    def measure(client, workload)
      serve(workload, client.tables) do |served|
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
      workload = prepare(DEFAULTS.merge(workload))
      workload[:dynamodb] = Emulator.public_send(tables).endpoint if workload[:path] == "consume"
      server = Subprocess.new("node", File.join(__dir__, "server/main.js"), JSON.generate(workload))
      yield workload.merge(endpoint: "http#{"s" if workload[:tls]}://127.0.0.1:#{server.wait_for(/port (\d+)\n/)[1]}")
    ensure
      server&.stop
      warn server.stderr[0, 2000] if server && $ERROR_INFO
    end

    def prepare(workload)
      random = Random.new(1)
      bytes = workload[:bytes]
      size = [CORPUS_BYTES / bytes, 1].max * bytes
      keys = Array.new(KEYS) { workload[:text] ? %(Zoë "#{_1}" 東京) : "user-#{random.hex(6)}" }
      workload.merge(
        corpus: write("corpus", workload[:text] ? text.ljust(size, text)[0, size] : random.bytes(size)),
        keys: write("keys", keys.join("\n")), progress: write("progress", ""), app: "bench-#{@runs += 1}",
        scratch: @scratch, pem: @pem, env: workload[:tls] ? { "SSL_CERT_FILE" => @pem } : {}
      )
    end

    def text = @text ||= Dir[File.expand_path("../../{docs/*.md,lib/**/*.rb}", __dir__)].map { File.binread(_1) }.join
    def write(name, content) = File.join(@scratch, name).tap { File.binwrite(_1, content) }
  end
end
