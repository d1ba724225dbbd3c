# frozen_string_literal: true

require_relative "run_helper"

class RunTest < Minitest::Test
  include RunHelper

  def test_term_finishes_the_batch_and_releases_the_lease_and_ttin_shows_where_it_is
    worker = start_holding
    worker.signal(:TTIN)
    worker.wait_for(/Thread telekinesis-processor of process \d+\n(    .*\n)*    .*hold_on/)
    worker.signal(:TERM)
    worker.wait_for("stopping once")
    write_file("go", "")

    assert_predicate worker, :success?, worker.output
    assert_match(/\A\d+\z/, leases.first["checkpoint"])
    assert_nil leases.first["leaseOwner"]
    assert_equal "hold in #{worker.pid}\n", worker.stdout
  end

  def test_a_second_interrupt_gives_up_on_the_batch
    worker = start_holding
    worker.signal(:INT)
    worker.wait_for("stopping once")
    worker.signal(:INT)

    assert_equal 1, worker.status.exitstatus
    assert_equal "TRIM_HORIZON", leases.first["checkpoint"]
  end

  def test_a_closed_pipe_ends_it_quietly_and_skips_nothing
    put("one")
    [[], %w[--processes 2]].each do |flags|
      worker = IO.pipe { |reader, writer| reader.close || start("--log-level", "warn", *flags, out: writer) }

      assert_equal [0, ""], [worker.status.exitstatus, worker.stderr]
      assert_equal ["TRIM_HORIZON", nil], leases.first.values_at("checkpoint", "leaseOwner")
    end
  end

  def test_metrics_and_health_follow_a_stall
    worker = start_holding("--metrics-port", 0, "-o", "log_warning_for_task_after_millis=100")

    assert_match %r{http://127\.0\.0\.1:\d+$}, worker.stderr
    wait_until { fetch(worker, "/health").body.start_with?("shardId-000000000000: ") }
    assert_equal "503", fetch(worker, "/health").code
    assert_equal [[1], [0]], [metric(worker, "shard_stalled"), metric(worker, "healthy")]

    write_file("go", "")
    wait_until { fetch(worker, "/health").code == "200" && metric(worker, "records_total") == [1] }
    text = fetch(worker, "/metrics").body

    assert_includes text, %(telekinesis_leases{app="#{app}",process="0",stream="#{stream}"} 1\n)
    assert_equal "404", fetch(worker, "/").code
  end

  def test_a_port_in_use_is_refused
    TCPServer.open("127.0.0.1", 0) do |server|
      assert_refused start("--metrics-port", server.addr[1]), /Could not serve metrics on port \d+.*in use/
    end
  end

  def test_options_take_the_type_that_they_need
    write_file("letters.rb", 'LETTERS = ->(record, error) { printf("dead: %s, %s\n", record.text, error) }')
    put("bad", "good")
    worker = start("-r", "letters", "-o", "dead_letter=LETTERS", "-o", "max-attempts=1", "-o", "worker_id=123",
                   "-o", "fan_out=false", "-o", "request_timeout=20.5")
    worker.wait_for("good in")

    assert_includes worker.stdout, "dead: bad, a bad record"
    assert_equal "123", leases.first["leaseOwner"]
  end

  def test_a_rails_app_is_booted
    write_file("config/application.rb", "")
    write_file("config/environment.rb", "module Jobs; autoload :Loud, './loud.rb'; end")
    write_file("loud.rb", "class Jobs::Loud < Printer; end")
    put("one")

    assert start(processor: "Jobs::Loud").wait_for("one in")
  end

  def test_a_terminal_is_told_that_a_rails_app_has_the_log
    %w[application environment].each { write_file("config/#{_1}.rb", "") }
    screen = Dir.chdir(scratch) { on_terminal("run", "Missing", "--stream", "events", "--app", app) }

    assert screen.wait_for("Logging to Rails.logger")
  end

  def test_what_cannot_be_run_is_named_in_one_line
    write_file("broken.rb", "\nraise 'no database'")
    write_file("garbled.rb", "def (")
    write_file("needy.rb", "class Needy < Printer; def initialize(pool); end; end")
    {
      start(processor: "Missing") => /There is no class Missing/,
      start(processor: "lower") => /There is no class lower/,
      start(processor: "String") => /String is not a processor/,
      start("-r", "needy.rb", processor: "Needy") => /Needy.new must take no arguments/,
      start("-r", "absent.rb") => /Could not load absent.rb/,
      start("-r", "broken.rb") => /no database \(RuntimeError at .*broken.rb:2\)/,
      start("-r", "garbled.rb") => /garbled.rb:1/
    }.each { |process, message| assert_refused process, message }
    assert_refused start("-o", "max_record=5"), /did you mean :max_records/, status: 2
    assert_refused start("-o", "max_records=many"), /max_records must be an Integer/, status: 2
  end
end
