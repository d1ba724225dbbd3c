# frozen_string_literal: true

require_relative "relay_helper"
require_relative "../support/nginx"

class ForwardNginxTest < Minitest::Test
  include ForwardHelper
  parallelize_me!

  # It closes each client's connection after a few requests, as nginx does after a thousand.
  def balancer(back_ends, directives = "", **options)
    servers = back_ends.map { "server #{_1.endpoint[/127.*/]} max_fails=0;" }.join(" ")
    nginx = Nginx.new(scratch, **options, http: "upstream apps { #{servers} keepalive 16; }", server: <<~SERVER)
      #{directives}
      keepalive_requests 25;
      location / { proxy_pass http://apps; proxy_http_version 1.1; proxy_set_header Connection ""; }
    SERVER
    defer { nginx.stop }
    nginx.start
  end

  def test_no_record_is_missing_after_an_outage_and_a_kill
    @stream = kinesis.create_stream(shards: 2)
    put(pairs = Array.new(1500) { ["key-#{_1 % 50}", _1.to_s] })
    stored = []
    quota = 400
    back_ends = Array.new(2) do
      endpoint do |request|
        stored.size < quota ? stored << [request.headers["kinesis-partition-key"], request.raw_body] : request.hang
      end
    end
    nginx = balancer(back_ends)
    first = forward(nginx, "-o", "failover_time_millis=3000")

    wait_until { stored.size >= quota }
    nginx.stop
    first.wait_for("will be retried")
    quota = 1000
    nginx.start
    wait_until { stored.size >= quota && leases.keys.any? { checkpoint(_1).match?(/\d/) } }
    first.signal(:KILL)
    first.wait

    assert_operator stored.uniq.size, :<, pairs.size
    quota = Float::INFINITY
    forward(nginx, "-o", "failover_time_millis=3000")
    wait_until { stored.uniq.size == pairs.size }

    assert_equal pairs.group_by(&:first), stored.uniq.group_by(&:first)
    assert(back_ends.all? { _1.requests.any? })
  end

  def test_https_works_with_a_trusted_certificate_only
    certificate, other = %w[server other].map { certificate(_1) }
    back_end = endpoint
    tls = "ssl_certificate #{certificate}; ssl_certificate_key #{certificate}.key;"
    nginx = balancer([back_end], tls, listen: "ssl")
    url = nginx.endpoint.sub("http", "https")
    numbers = put(Array.new(60) { ["key", _1.to_s] })

    doubter = forward(url, env: { "SSL_CERT_FILE" => other })
    doubter.wait_for(/could not connect: .*certificate/)
    stop_cleanly(doubter)
    assert_empty back_end.requests

    forward(url, env: { "SSL_CERT_FILE" => certificate })
    wait_for_checkpoint(numbers.last)
    assert_equal ("0".."59").to_a, bodies(back_end)
  end

  private

  def certificate(name)
    path = File.join(scratch, name)
    system("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
           "-subj", "/CN=#{name}", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE",
           "-keyout", "#{path}.key", "-out", path, err: File::NULL, exception: true)
    path
  end
end
