# frozen_string_literal: true

require "English"
require "json"
require "random/formatter"
require "tmpdir"
require_relative "../test/support/subprocess"

# Runs bench/server: a stream named "bench" that stores nothing, never throttles and never runs dry.
module CannedKinesis
  DEFAULTS = { bytes: 100, shards: 8, aggregate: false }.freeze
  CORPUS_BYTES = 512 << 10
  KEYS = 10_000
  CERTIFICATE = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=bench " \
                "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE -keyout -"

  class << self
    # Yields the workload, with the server's +endpoint+, a +scratch+ directory, and the paths of the +corpus+ of values,
    # the +keys+ and the certificate (+pem+).
    def serve(**workload)
      Dir.mktmpdir("bench") do |scratch|
        workload = with_files(DEFAULTS.merge(workload, scratch:))
        server = Subprocess.new("node", File.join(__dir__, "server/main.js"), JSON.generate(workload))
        yield workload.merge(endpoint: server.wait_for(/(http\S+)\n/)[1])
      ensure
        server&.stop
        warn server.stderr[0, 2000] if server && $ERROR_INFO
      end
    end

    private

    def with_files(workload)
      random = Random.new(1)
      size = [CORPUS_BYTES / workload[:bytes], 1].max * workload[:bytes]
      keys = Array.new(KEYS) { workload[:text] ? %(Zoë "#{_1}" 東京) : "user-#{random.hex(6)}" }
      corpus = workload[:text] ? text.ljust(size, text)[0, size] : random.bytes(size)
      workload.merge(write(workload[:scratch], corpus:, keys: keys.join("\n"), pem:))
    end

    def write(directory, **files)
      files.to_h { |name, content| [name, File.join(directory, name.to_s).tap { File.binwrite(_1, content) }] }
    end

    def pem = @pem ||= IO.popen(CERTIFICATE, err: File::NULL, &:read)
    def text = @text ||= Dir[File.expand_path("../{docs/*.md,lib/**/*.rb}", __dir__)].map { File.binread(_1) }.join
  end
end
