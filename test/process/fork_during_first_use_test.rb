# frozen_string_literal: true

require_relative "../test_helper"

# The AWS SDK and the extension each set things up once in a process, behind locks that a child must not inherit.
class ForkDuringFirstUseTest < Minitest::Test
  PROGRAM = <<~RUBY
    require "telekinesis"

    def request
      Telekinesis::Consumer::KCL.new(stream: "events", app: "app", endpoint: ARGV[0]) { nil }.run
    rescue Telekinesis::Aws::KinesisError => e
      e.cause.code == "AccessDeniedException"
    end

    # Each parent has never made a request before.
    parents = Array.new(25) do |round|
      parent = fork do
        Thread.new { request }
        children = Array.new(10) do
          sleep(round * 0.00002)
          fork { exit!(request) }
        end
        exit!(children.all? { Process.wait2(_1).last.success? })
      end
      Process.wait2(parent).last
    end
    exit(parents.all?(&:success?))
  RUBY

  def test_every_child_can_make_its_own_requests
    server = fault_server(record: false) { _1.fail_with("AccessDeniedException") }
    program = run_ruby(PROGRAM, server.endpoint)

    assert_predicate program, :success?, program.output
  end
end
