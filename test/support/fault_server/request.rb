# frozen_string_literal: true

require "json"
require "net/http"
require_relative "../wait"

class FaultServer
  # One call to the server: what was asked, and the ways to answer it.
  class Request
    THROTTLED = "ProvisionedThroughputExceededException"
    HOP_HEADERS = %w[accept-encoding connection content-length expect host].freeze

    # A record of a PutRecord or PutRecords request.
    Entry = Struct.new(:key, :data, :explicit_hash_key)

    # +headers+ has lower-case names; +received_at+ is on the monotonic clock.
    attr_reader :verb, :path, :headers, :raw_body, :received_at
    # Counts this operation's requests, from 1.
    attr_accessor :number

    # Returns nil once the client has closed the connection.
    def self.read(socket, server)
      head = socket.gets("\r\n\r\n")
      return unless head&.end_with?("\r\n\r\n")

      start, *lines = head.split("\r\n")
      headers = lines.to_h { |line| line.split(/:\s*/, 2).then { |name, value| [name.downcase, value] } }
      body = socket.read(length = headers["content-length"].to_i)
      new(socket, server, start, headers, body) if body&.bytesize == length
    end

    def initialize(socket, server, start_line, headers, raw_body)
      @socket = socket
      @server = server
      @verb, @path = start_line.split
      @headers = headers
      @raw_body = raw_body
      @received_at = Wait.monotonic_now
      @answered = false
    end

    def operation = headers["x-amz-target"]&.split(".")&.last
    def body = @body ||= JSON.parse(raw_body)
    def put? = %w[PutRecord PutRecords].include?(operation)
    def answered? = @answered
    def inspect = "#<#{self.class} #{operation || path} #{number}>"

    def entries
      @entries ||= raw_entries.map { Entry.new(_1["PartitionKey"], _1["Data"].unpack1("m"), _1["ExplicitHashKey"]) }
    end

    # Answers with a Hash, as JSON, or with a String.
    def reply(content = nil, status: 200, headers: {}, **fields)
      transmit(render(status, content || fields, headers))
    end

    # Answers as the upstream does. A block may change the parsed reply in place first.
    def forward
      status, content = perform
      yield(content = JSON.parse(content)) if block_given? && status == 200
      reply(content, status:)
    end

    def fail_with(code, status: 400, message: "#{code} from the fault server")
      reply({ "__type" => code, "message" => message }, status:)
    end

    # Fails the PutRecords entries for which the block, given the entry and its index, is truthy. The rest are written.
    def fail_entries(code = THROTTLED, message: "#{code} from the fault server", &chosen)
      failed = entries.each_with_index.map(&chosen)
      kept = failed.each_index.reject { failed[_1] }
      status, content = kept.empty? ? [200, '{"Records":[]}'] : perform(only: kept)
      return reply(content, status:) unless status == 200

      written = JSON.parse(content).fetch("Records")
      results = failed.map { _1 ? { "ErrorCode" => code, "ErrorMessage" => message } : written.shift }
      reply({ "FailedRecordCount" => results.count { _1["ErrorCode"] }, "Records" => results })
    end

    def delay(seconds) = tap { sleep seconds }

    # Carries out the request, then closes the connection without a word.
    def drop_reply
      perform
      close
    end

    # Carries out the request and sends half of the reply, then closes or, with <tt>hang: true</tt>, goes silent.
    def half_reply(hang: false)
      status, content = perform
      transmit(render(status, content).byteslice(0...-((content.bytesize + 1) / 2)))
      hang ? self.hang : close
    end

    # Resets the connection; the request has no effect.
    def reset
      @socket.setsockopt(Socket::Option.linger(true, 0))
      close
    end

    # Says nothing until the client gives up; the request has no effect.
    def hang
      @socket.read
      close
    end

    private

    def raw_entries = put? ? body.fetch("Records") { [body] } : []

    # Returns the status and the body of the reply.
    def perform(only: nil)
      payload = only ? JSON.generate(body.merge("Records" => raw_entries.values_at(*only))) : raw_body
      status, content = @server.upstream ? ask_upstream(payload) : pretend(only&.size || raw_entries.size)
      @server.note_accepted(only ? entries.values_at(*only) : entries) if put? && status == 200
      [status, content]
    end

    def ask_upstream(payload)
      response = Net::HTTP.start(@server.upstream.host, @server.upstream.port) do |http|
        http.send_request(verb, path, payload, headers.except(*HOP_HEADERS))
      end
      [response.code.to_i, response.body.to_s]
    end

    def pretend(count)
      return [400, JSON.generate("__type" => "UnknownOperationException", "message" => "No upstream")] unless put?

      results = Array.new(count) { { ShardId: "shardId-000000000000", SequenceNumber: ((number * 1000) + _1).to_s } }
      [200, JSON.generate(operation == "PutRecord" ? results.first : { FailedRecordCount: 0, Records: results })]
    end

    def render(status, content, extra_headers = {})
      content = JSON.generate(content) unless content.is_a?(String)
      fields = { "Content-Type" => headers.fetch("content-type", "application/json"),
                 "Content-Length" => content.bytesize,
                 "Date" => Time.now.utc.strftime("%a, %d %b %Y %T GMT"),
                 "x-amzn-RequestId" => "request-#{number}" }.merge(extra_headers)
      "HTTP/1.1 #{status} Scripted\r\n#{fields.map { |name, value| "#{name}: #{value}\r\n" }.join}\r\n".b + content.b
    end

    def transmit(bytes)
      @answered = true
      @socket.write(bytes)
    end

    def close
      @answered = true
      @socket.close
    end
  end
end
