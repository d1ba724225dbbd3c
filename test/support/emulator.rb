# frozen_string_literal: true

require "tempfile"
require_relative "admin"
require_relative "fake_aws"
require_relative "wait"

# Local stand-ins for Kinesis and DynamoDB, each started on first use and shared by the whole process.
#
# A server exits when its standard input closes. So it ends with this process, however that ends, and a forked
# child that exits leaves it running.
module Emulator
  HOME = File.expand_path("../emulators", __dir__)
  PYTHON = File.expand_path("../../tmp/moto/bin/python", __dir__)

  class Unavailable < StandardError; end

  @lock = Mutex.new
  @admins = {}
  @lifelines = []

  class << self
    # Each of these returns an Admin, whose +endpoint+ is the server's URL.
    def kinesis_mock = fetch("kinesis-mock")
    def kinesalite = fetch("kinesalite")
    def dynalite = fetch("dynalite")
    def moto = fetch("moto", [PYTHON, "serve_moto.py"])

    private

    def fetch(name, command = ["node", "serve.js", name])
      @lock.synchronize { @admins[name] ||= Admin.new("http://127.0.0.1:#{start(command)}") }
    rescue SystemCallError, Unavailable => e
      raise Unavailable, "#{name} did not start; `script/setup emulators` installs it.\n#{e.message}"
    end

    def start(command)
      Tempfile.create("emulator") do |log|
        # In its own process group it outlives Ctrl-C, so that clients can still shut down cleanly.
        @lifelines << (server = IO.popen(command, "w", chdir: HOME, pgroup: true, %i[out err] => log))
        Wait.wait_until("#{command.join(" ")} to listen") do
          raise Unavailable, File.read(log.path) if Process.wait(server.pid, Process::WNOHANG)

          File.read(log.path)[/^port (\d+)\n/, 1]
        end
      end
    end
  end
end
