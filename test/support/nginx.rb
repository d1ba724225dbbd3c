# frozen_string_literal: true

require "socket"
require_relative "subprocess"
require_relative "wait"

# A real nginx on a loopback port, in one process, with all its files in +directory+.
class Nginx
  # Below the ports that systems hand out, so that it stays free while nginx is stopped.
  PORTS = (20_000..30_000)

  attr_reader :port

  # +server+ and +http+ are directives for those blocks.
  def initialize(directory, server:, http: "", listen: "")
    @directory = directory
    @port = Wait.wait_until("a free port") { free(rand(PORTS)) }
    File.write(File.join(directory, "nginx.conf"), <<~CONFIGURATION)
      daemon off;
      master_process off;
      pid nginx.pid;
      error_log stderr;
      events { worker_connections 1000; }
      http {
        access_log off;
        #{%w[client_body proxy fastcgi uwsgi scgi].map { "#{_1}_temp_path #{_1};" }.join(" ")}
        #{http}
        server { listen 127.0.0.1:#{port} #{listen}; #{server} }
      }
    CONFIGURATION
  end

  def endpoint = "http://127.0.0.1:#{port}"

  def start
    @process = Subprocess.new("nginx", "-p", @directory, "-c", "nginx.conf",
                              env: { "PATH" => "#{ENV.fetch("PATH")}:/usr/sbin" })
    Wait.wait_until("nginx to listen") do
      raise "nginx did not start:\n#{@process.output}" unless @process.running?

      TCPSocket.open("127.0.0.1", port) { self }
    rescue Errno::ECONNREFUSED
      nil
    end
  end

  def stop = @process&.stop

  private

  def free(port)
    TCPServer.open("127.0.0.1", port) { port }
  rescue Errno::EADDRINUSE
    nil
  end
end
