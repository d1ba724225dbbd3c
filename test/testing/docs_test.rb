# frozen_string_literal: true

require_relative "../test_helper"
require "tmpdir"

# Runs docs/testing.md with no region and no credentials.
class TestingDocsTest < Minitest::Test
  BARE = { "AWS_REGION" => nil, "AWS_ACCESS_KEY_ID" => nil, "AWS_SECRET_ACCESS_KEY" => nil }.freeze

  def test_minitest
    assert_passes "4 runs, 6 assertions, 0 failures, 0 errors", "load 'orders_test.rb'"
  end

  def test_rspec
    needs_gem "rspec"

    assert_passes "3 examples, 0 failures", "require 'rspec/core'; exit RSpec::Core::Runner.run(['orders_spec.rb'])"
  end

  private

  def assert_passes(summary, source)
    Dir.mktmpdir do |directory|
      DocPage.new("docs/testing.md").write_files(directory)
      process = run_ruby(source, env: BARE, chdir: directory)

      assert_includes process.output, summary
      assert_predicate process, :success?
    end
  end
end
