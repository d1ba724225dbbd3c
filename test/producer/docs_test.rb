# frozen_string_literal: true

require_relative "producer_case"
require_relative "../support/doc_page"
require "tmpdir"

class ProducerDocsTest < ProducerCase
  PAGE = DocPage.new("docs/producers.md")

  def test_the_examples_run
    stream = kinesalite.create_stream
    source = "require 'telekinesis'\n#{PAGE.source.gsub('"events"', stream.inspect)}"
    script = Dir.mktmpdir { run_ruby(source, env: { "AWS_ENDPOINT_URL" => kinesalite.endpoint }, chdir: _1) }

    assert_predicate script, :success?, script.output
    assert_equal %w[1 1 2 3 3 4 5].map { "user-#{_1}" }, kinesalite.records(stream).map(&:partition_key).sort
  end

  def test_each_option_and_counter_is_listed
    options = (Settings::ASYNC.keys - Telekinesis::Connection::OPTIONS.keys).map { "`#{_1}:`" }
    counters = AsyncProducer.create(stream: "events").stats.keys.map { "`#{_1}`" }

    assert_empty((options + counters).reject { PAGE.text.include?(_1) })
  end
end
