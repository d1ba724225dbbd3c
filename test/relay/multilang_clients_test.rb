# frozen_string_literal: true

require_relative "relay_helper"

# Amazon's own libraries, which script/setup installs.
class MultilangClientsTest < Minitest::Test
  include MultilangHelper
  parallelize_me!

  PYTHON = File.expand_path("../../tmp/kclpy", __dir__)
  # Some readers of lines break at the last of these.
  KEYS = ["a", "b", "c", "é\"\n\u2028"].freeze

  def test_aws_kcl_for_node
    survives_a_split_and_a_restart("node #{CHILDREN}/processor.js")
  end

  def test_amazon_kclpy
    survives_a_split_and_a_restart("python3 -B #{CHILDREN}/processor.py", env: { "PYTHONPATH" => "#{PYTHON}/current" })
  end

  def test_amazon_kclpy_for_the_first_kcl
    survives_a_split_and_a_restart("python3 -B #{CHILDREN}/processor.py", "--protocol", "1",
                                   env: { "PYTHONPATH" => "#{PYTHON}/first" })
  end

  def test_a_library_for_the_first_kcl_is_told_of_its_flag
    put([%w[key data]])
    kinesis.split_shard(stream)
    process = multilang(properties_file(executableName: "python3 -B #{CHILDREN}/processor.py"),
                        env: { "PYTHONPATH" => "#{PYTHON}/first" })

    assert process.wait_for(/during shardEnded.*needs --protocol 1/)
  end

  private

  def records = journal.select { _1["call"] == "record" }.map { _1.values_at("key", "data") }

  def survives_a_split_and_a_restart(command, *flags, env: {})
    file = properties_file(executableName: command)
    before, after, later = Array.new(600) { [KEYS[_1 % 4], "récord #{_1}"] }.each_slice(200).to_a
    put(before)
    first = multilang(file, *flags, env:)
    wait_until { records.size >= 200 || !first.running? }
    children = kinesis.split_shard(stream)
    put(after)
    wait_until { records.size >= 400 || !first.running? }
    stop_cleanly(first)

    put(later)
    second = multilang(file, *flags, env:)
    wait_until { records.size >= 600 || !second.running? }
    stop_cleanly(second)

    assert_equal (before + after + later).group_by(&:first), records.group_by(&:first)
    calls = journal.reject { _1["call"] == "record" }.group_by { _1["shard"] }
    assert_equal({ SHARD => %w[ended], **children.to_h { [_1, %w[requested lost requested lost]] } },
                 calls.transform_values { |notes| notes.map { _1["error"] || _1["call"] } })
    assert_includes first.stderr, "printed: a line that is no part of the protocol"
    refute_match(/ERROR|WARN/, first.stderr + second.stderr)
  end
end
