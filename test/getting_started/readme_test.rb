# frozen_string_literal: true

require_relative "../test_helper"
require_relative "../support/doc_page"

# Runs the README's programs as they stand, over HTTP.
class ReadmeTest < Minitest::Test
  README = DocPage.new("README.md")

  def setup
    kinesalite.create_stream("events", shards: 2)
    defer { kinesalite.delete_stream("events") }
  end

  def program(source)
    env = { "AWS_ENDPOINT_URL_KINESIS" => kinesalite.endpoint, "AWS_ENDPOINT_URL_DYNAMODB" => dynalite.endpoint }
    spawn_ruby("require 'telekinesis'\n#{source}", env:)
  end

  def written = kinesalite.records("events").map(&:data).sort

  # Returns the process, once it has printed a new record and been stopped.
  def consume(source)
    tables = -> { dynalite.dynamodb("ListTables")["TableNames"] }
    process = program(source)
    table = wait_until { tables.call.first }
    kinesalite.put_records("events", [%w[key news]])
    process.wait_for("news")
    process.signal("TERM")
    process.wait

    assert(dynalite.scan(table).any? { _1.dig("checkpoint", "S").match?(/\A\d+\z/) })
    dynalite.dynamodb("DeleteTable", TableName: table)
    wait_until { tables.call.empty? }
    process
  end

  def test_the_producers
    README.blocks("Produce").each do |source|
      before = written.size
      process = program(source)

      assert_predicate process, :success?, -> { process.output }
      assert_operator written.size, :>, before
    end
    assert_equal ["clicked", "left", "paid", "signed up", "viewed"], written
  end

  def test_the_consumers
    README.blocks("Consume").each { |source| assert_empty consume(source).stderr }
  end

  def test_captured_and_disabled_logging
    captured, disabled = README.source("Log").lines.partition { !_1.include?("disable") }.map(&:join)
    # The option draws a warning.
    consumer = README.blocks("Consume").first.sub("app:", "metrics_level: 'NONE', app:")

    assert_match(/WARN.*metrics_level.*INFO.*took shardId/m, consume(captured + consumer).stdout)
    assert_equal "key: news\n", consume(disabled + consumer).output
  end

  def test_the_test
    process = program(README.source("Test"))

    assert_equal "signed up\n", process.tap(&:wait).output
  end

  def test_no_block_is_left_out
    assert_equal README.blocks.grep_v(/\Agem /), README.blocks("Produce", "Consume", "Log", "Test")
  end
end
