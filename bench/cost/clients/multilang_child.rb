# frozen_string_literal: true

# The least that a Ruby child of the Java KCL's MultiLangDaemon can do.

require_relative "workload"

$stdout.sync = true
$stdin.each_line do |line|
  message = JSON.parse(line)
  records = message.fetch("records", [])
  records.each do |record|
    record["partitionKey"]
    record["data"].unpack1("m")
  end
  Workload.done(records.size)
  puts JSON.generate(action: "status", responseFor: message["action"])
end
