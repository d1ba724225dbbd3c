# frozen_string_literal: true

# A MultiLang child that notes each line that it reads in $JOURNAL, and runs the file ARGV[0] for each action.
# That script sees `message`, `action` and `data`.

require "json"

$stdout.sync = true

def note(message) = File.write(ENV.fetch("JOURNAL"), "#{JSON.generate(message.merge(pid: Process.pid))}\n", mode: "a")
def hear = $stdin.gets&.then { JSON.parse(_1) }&.tap { note(_1) }
def say(**message) = $stdout.write("\n#{JSON.generate(message)}\n")

def checkpoint(sequence_number = nil, **fields)
  say(action: "checkpoint", sequenceNumber: sequence_number, **fields)
  hear
end

# True only once, among all the children of a test.
def first_time?
  Dir.mkdir("#{ENV.fetch("JOURNAL")}.once")
  true
rescue Errno::EEXIST
  false
end

script = File.read(ARGV.fetch(0))
while (message = hear)
  action = message.fetch("action")
  data = message.fetch("records", []).map { _1["data"].unpack1("m0") } # rubocop:disable Lint/UselessAssignment
  eval(script) # rubocop:disable Security/Eval
  say(action: "status", responseFor: action)
end
note(action: "exit")
