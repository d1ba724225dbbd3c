# frozen_string_literal: true

require_relative "../test_helper"

class EmulatorTest < Minitest::Test
  %i[kinesis_mock kinesalite].each do |emulator|
    define_method("test_#{emulator}_keeps_records_across_resharding") do
      admin = public_send(emulator)
      stream = admin.create_stream
      admin.put_records(stream, [["before", "\xFF".b]])
      children = admin.split_shard(stream)
      merged = admin.merge_shards(stream, *children)
      admin.put_records(stream, [%w[after merge]])

      assert_equal [merged], admin.open_shard_ids(stream)
      assert_equal([["before", "\xFF".b], %w[after merge]], admin.records(stream).map { [_1.partition_key, _1.data] })
    end
  end

  %i[dynalite moto].each do |emulator|
    define_method("test_#{emulator}_keeps_items") do
      admin = public_send(emulator)
      table = admin.create_table
      %w[a b].each { admin.put_item(table, "leaseKey" => { "S" => _1 }) }
      admin.delete_item(table, "a")

      assert_equal [{ "leaseKey" => { "S" => "b" } }], admin.scan(table)
    end
  end

  def test_a_server_outlives_a_forked_child_but_not_a_killed_parent
    parent = spawn_ruby(<<~RUBY, File.expand_path("../support/emulator", __dir__))
      require ARGV.first
      admin = Emulator.dynalite
      Process.wait(fork { GC.start })
      admin.create_table
      puts "serving \#{admin.endpoint}"
      sleep
    RUBY
    port = parent.wait_for(/serving .*:(\d+)\n/)[1]
    parent.signal("KILL")

    assert_raises(Errno::ECONNREFUSED, Errno::ECONNRESET) { wait_until { TCPSocket.open("127.0.0.1", port) { false } } }
  end
end
