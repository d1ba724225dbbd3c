# frozen_string_literal: true

# The Ruby SDK's serial loops.

require_relative "sdk_client"
require_relative "workload"

client = Aws::Kinesis::Client.new(endpoint: Workload[:endpoint], ssl_ca_bundle: Workload[:pem])
stream_name = "bench"

case Workload[:path]
when "put"
  Workload.each_slice(10) do |pairs|
    pairs.each { |key, data| client.put_record(stream_name:, partition_key: key, data:) }
  end
when "async", "put_all"
  Workload.each_slice(((5 << 20) / Workload[:bytes]).clamp(1, Workload[:rate] ? 400 : 500)) do |pairs|
    reply = client.put_records(stream_name:, records: pairs.map { |key, data| { partition_key: key, data: } })
    abort "records failed" if reply.failed_record_count.positive?
  end
when "consume"
  # The canned server's iterators are the shards' ids.
  iterators = Array.new(Workload[:shards]) { format("shardId-%012d", _1) }
  loop do
    iterators.map! do |shard_iterator|
      page = client.get_records(shard_iterator:)
      page.records.each do |record|
        record.partition_key
        record.data
      end
      Workload.done(page.records.size)
      page.next_shard_iterator
    end
    sleep 1 if Workload[:rate]
  end
end
