# frozen_string_literal: true

require "socket"

# Requiring this file cuts the process and its children off from the user's AWS account and proxies.
module FakeAws
  # The near end of a connection holds a port that refuses callers, and that no server is given meanwhile.
  @held = TCPServer.open("127.0.0.1", 0) { [TCPSocket.new("127.0.0.1", _1.addr[1], "127.0.0.1", 0), _1.accept] }
  CLOSED_ENDPOINT = "http://127.0.0.1:#{@held.first.addr[1]}".freeze

  ENV.delete_if { |name, _| name.match?(/\AAWS_|\A(all|https?|no)_proxy\z/i) }
  ENV.update(
    "AWS_ACCESS_KEY_ID" => "AKIAFAKEFAKEFAKEFAKE",
    "AWS_SECRET_ACCESS_KEY" => "fake-secret",
    "AWS_REGION" => "us-east-1",
    "AWS_CONFIG_FILE" => File::NULL,
    "AWS_SHARED_CREDENTIALS_FILE" => File::NULL,
    "AWS_EC2_METADATA_DISABLED" => "true",
    # A client that is given no endpoint stays on this machine.
    "AWS_ENDPOINT_URL" => CLOSED_ENDPOINT
  )
end
