# frozen_string_literal: true

require_relative "run_helper"

# ext/core/tests/admin has the resharding, the interruptions and the races.
class StatusAndResetTest < Minitest::Test
  include RunHelper

  def test_status_reads_a_java_table_and_writes_nothing
    java_table(owner: "java\e[2J")
    watcher = fault_server(dynalite)
    report = JSON.parse(on_app!("status", "--json", "--dynamodb-endpoint", watcher.endpoint).output)

    assert_equal ["owned", "java\e[2J", @checkpoint], report["shards"].first.values_at("state", "owner", "checkpoint")
    assert_operator report["max_lag_seconds"], :>, 0
    assert_equal ["Scan"], watcher.requests.map(&:operation)
    assert_match(/1 shard, 1 worker\nSHARD +LAG .*\nshardId-0+ +\d+s .*#{@checkpoint[-9..]}  java\\e\[2J$/,
                 on_app!("status").stdout)
  end

  def test_a_long_quiet_stretch_gives_a_limit_and_no_false_lag
    java_table
    quiet = fault_server(kinesalite) do |request|
      empty = { Records: [], NextShardIterator: "next", MillisBehindLatest: 3 * 3_600_000 }
      request.reply(empty) if request.operation == "GetRecords"
    end

    assert_match(/^shardId-0+ +<3h +\.\.\./, on_app!("status", "--kinesis-endpoint", quiet.endpoint).stdout)
  end

  def test_watching_fits_the_screen_and_follows_the_table
    stream(shards: 6)
    java_table(owner: "first")
    screen = on_terminal("status", app, "--stream", stream, "--watch", *endpoints, size: [8, 100])
    screen.wait_for(/░.*first.*and 2 more/m)
    dynalite.put_item(app, dynalite.scan(app).first.merge("leaseOwner" => { S: "second" }))
    screen.wait_for("second")
    screen.type("\C-c")

    assert_equal Signal.list["INT"], screen.status.termsig
  end

  def test_reset_refuses_while_a_worker_lives_and_then_replays
    put("one")
    worker = start("-o", "failover_time_millis=3000", "-o", "worker_id=alpha")
    worker.wait_for("one in")
    refused = on_app("reset", "--to", "oldest", "--yes", "--failover", 50)

    assert_match(/Worker alpha is using lease table/, refused.stderr)
    assert_equal 1, refused.status.exitstatus
    worker.signal(:TERM)
    worker.wait

    assert_match(/^shardId-0+ +\.\.\.\d+ +0s +20\d\d-\S+Z$/, on_app!("reset", "--to", "1h", "--yes").stdout)
    assert start.wait_for("one in")
  end

  def test_reset_asks
    java_table(owner: "gone")
    flags = ["--to", "latest", "--failover", 0.1]
    before = leases

    assert_match(/Nothing was changed. Pass --yes/, on_app("reset", *flags).stderr)
    assert_equal 1, on_app("reset", *flags, input: "no\n").status.exitstatus
    assert_equal before, leases

    screen = on_terminal("reset", app, "--stream", stream, *flags, *endpoints)
    screen.wait_for(%r{OLD +LAG +NEW\n.*latest\n.*Java workers.*\? \[y/N\] }m)
    screen.type("y\n")

    assert_predicate screen.status, :success?
    assert_equal [["LATEST", nil]], leases.map { _1.values_at("checkpoint", "leaseOwner") }
    assert_equal 0, JSON.parse(on_app!("status", "--json").stdout)["max_lag_seconds"]
  end

  def test_reset_and_run_warn_of_a_time_before_the_retention_period
    assert start("--from", "3d", "--app", unique_name).wait_for("keeps records for 24 hours")
    java_table

    assert_includes on_app!("reset", "--to", "3d", "--yes").stderr, "keeps records for 24 hours"
  end

  def test_a_reset_that_a_closed_pipe_prevents_is_no_success
    java_table
    IO.pipe do |reader, writer|
      reader.close
      assert_refused on_app("reset", "--to", "oldest", "--yes", out: writer), /Nothing was changed/
    end
    assert_equal @checkpoint, leases.first["checkpoint"]
  end

  def test_an_interrupted_reset_keeps_workers_out_until_it_is_run_again
    java_table
    failing = fault_server(dynalite) do |request|
      if request.operation == "UpdateItem" && request.body.to_s.include?("TRIM")
        request.fail_with("AccessDeniedException")
      end
    end

    assert_match(/Run it again/,
                 on_app("reset", "--to", "oldest", "-y", "--dynamodb-endpoint", failing.endpoint).stderr)
    assert_refused start("--log-level", "error"), /reset of lease table #{app} to oldest has not completed/
    assert_match(/reset to oldest has not completed/, on_app!("status").stderr)
    on_app!("reset", "--to", "oldest", "-y")
    assert start.wait_for("done in")
  end

  def test_a_missing_table_is_named_and_not_created
    assert_refused on_app("status"), /no lease table #{app}/
    assert_refused on_app("reset", "--to", "oldest", "--yes"), /no lease table #{app}/
  end

  private

  def on_app(command, *flags, **options) = cli(command, app, "--stream", stream, *endpoints, *flags, **options)
  def on_app!(...) = on_app(...).tap { assert_predicate _1, :success?, _1.output }

  # With one record before the checkpoint, and one after.
  def java_table(owner: nil)
    done, = kinesalite.put_records(stream, [["k", "done", 0], ["k", "due", 0]])
    @checkpoint = done["SequenceNumber"]
    lease = { leaseKey: { S: done["ShardId"] }, checkpoint: { S: @checkpoint }, leaseCounter: { N: "5" },
              ownerSwitchesSinceCheckpoint: { N: "0" }, leaseOwner: owner && { S: owner } }
    dynalite.put_item(dynalite.create_table(app), lease.compact)
  end
end
