# frozen_string_literal: true

require "socket"
require_relative "fault_server/request"

# An HTTP server that misbehaves on request. The block sees each Request, on its connection's thread, and may answer
# it. One that it leaves alone goes to +upstream+; with no upstream, puts succeed.
class FaultServer
  attr_reader :endpoint, :upstream
  # Replaces the block.
  attr_writer :script

  # +upstream+ is an emulator or a URL. With <tt>record: false</tt> no request is kept.
  def initialize(upstream = nil, record: true, &script)
    @upstream = upstream && URI(upstream.respond_to?(:endpoint) ? upstream.endpoint : upstream)
    @record = record
    @script = script
    @lock = Mutex.new
    @counts = Hash.new(0)
    @requests = []
    @accepted = []
    @errors = []
    @threads = ThreadGroup.new
    @listener = TCPServer.new("127.0.0.1", 0)
    @endpoint = "http://127.0.0.1:#{@listener.addr[1]}"
    @threads.add(@acceptor = Thread.new { loop { accept } })
  end

  # The requests so far, or those of one operation, in order of arrival.
  def requests(operation = nil) = @lock.synchronize { @requests.select { operation.nil? || _1.operation == operation } }

  # The [key, data] pairs that were written, in order, whether or not the client was told.
  def accepted = @lock.synchronize { @accepted.dup }

  # Drops every connection, and raises the first exception that the block raised.
  def stop
    @acceptor.kill.join
    @threads.list.each(&:kill).each(&:join)
    @listener.close
    raise @errors.shift if @errors.any?
  end

  # For Request.
  def note_accepted(entries) = @record && @lock.synchronize { @accepted.concat(entries.map { [_1.key, _1.data] }) }

  private

  def accept
    socket = @listener.accept
    socket.setsockopt(:TCP, :NODELAY, true)
    @threads.add(Thread.new { serve(socket) })
  end

  def serve(socket)
    while !socket.closed? && (request = Request.read(socket, self))
      register(request)
      @script&.call(request)
      request.forward unless request.answered?
    end
  rescue Errno::ECONNRESET, Errno::EPIPE, Errno::ENOTCONN
    nil # The client gave up.
  rescue StandardError, *(Minitest::Assertion if defined?(Minitest)) => e
    @lock.synchronize { @errors << e }
  ensure
    socket.close
  end

  def register(request)
    @lock.synchronize do
      request.number = @counts[request.operation] += 1
      @requests << request if @record
    end
  end
end
