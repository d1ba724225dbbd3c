# frozen_string_literal: true

require_relative "run_helper"

class ProcessesTest < Minitest::Test
  include RunHelper

  def test_workers_share_the_shards_and_one_port_and_one_that_dies_is_replaced
    stream(shards: 2)
    put(*"a".."t")
    supervisor = start("--processes", 2, "--metrics-port", 0, "-o", "worker_id=box", "-o", "failover_time_millis=2000")
    wait_until { metric(supervisor, "leases") == [1, 1] && metric(supervisor, "records_total").sum >= 20 }

    wait_until { leases.map { _1["leaseOwner"].to_s }.sort == %w[box-0 box-1] }
    Process.kill(:KILL, pids(supervisor).first)
    wait_until { metric(supervisor, "restarts_total") == [1, 0] && fetch(supervisor, "/health").code == "200" }
    supervisor.signal(:TERM)

    assert_predicate supervisor, :success?, supervisor.output
    assert_match(/worker process 0 ended .*SIGKILL/, supervisor.stderr)
    assert_equal [*"a".."t"], supervisor.stdout.scan(/^\w/).uniq.sort
  end

  def test_ctrl_c_reaches_the_whole_group_and_still_drains
    supervisor = start_holding("--processes", 2)
    supervisor.signal(:TTIN)
    supervisor.wait_for("hold_on")
    Process.kill(:INT, -supervisor.pid)
    supervisor.wait_for("stopping once")
    write_file("go", "")

    assert_predicate supervisor, :success?, supervisor.output
    assert_match(/\A\d+\z/, leases.first["checkpoint"])
  end

  def test_workers_drain_when_the_supervisor_is_killed_and_do_not_hold_its_port
    supervisor = start_holding("--processes", 1, "--metrics-port", 0)
    supervisor.signal(:KILL)
    supervisor.wait
    wait_until { supervisor.stderr.include?("stopping once") }

    assert_raises(Errno::ECONNREFUSED) { fetch(supervisor, "/health") }
    write_file("go", "")
    wait_until { leases.first["leaseOwner"].nil? }
  end

  def test_an_error_that_cannot_pass_stops_them_all_and_is_told_once
    @stream = "absent"

    assert_refused start("--processes", 3, "--log-level", "warn"), /Could not describe stream absent/
  end

  private

  def pids(supervisor) = supervisor.stderr.scan(/has pid (\d+)/).map { Integer(_1.first) }
end
