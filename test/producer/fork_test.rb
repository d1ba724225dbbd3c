# frozen_string_literal: true

require_relative "producer_case"
require "tmpdir"

class ForkTest < ProducerCase
  def test_a_child_starts_empty_and_the_parent_alone_sends_what_it_had
    run_script(server = fault_server, <<~RUBY)
      async = build(send_every_ms: 600_000)
      sync = Telekinesis::Producer::SyncProducer.create(OPTIONS)
      in_child = lambda do |name|
        child = fork { exit(async.queue_size.zero? && async.put("key", name) && sync.put_all("key" => name).empty?) }
        abort "\#{name} failed" unless Process.wait2(child).last.success?
      end
      in_child.call("before use")
      async.put("key", "flushed") && async.flush && sync.put_all("key" => "sync")
      async.put("key", "queued")
      in_child.call("after use")
      abort "the parent's record went" unless async.queue_size == 1
    RUBY

    expected = { "before use" => 2, "flushed" => 1, "sync" => 1, "after use" => 2, "queued" => 1 }
    assert_equal expected, values_at(server).tally
  end

  def test_a_child_that_only_collects_garbage_exits_cleanly_and_leaves_the_parents_failures_alone
    script = run_script(denying_server, <<~RUBY)
      producer = build
      [producer, build(failure_handler: Telekinesis::Producer::NoopFailureHandler.new)].each { _1.put("key", "value") }
      producer.await(60)
      child = fork do
        producer = nil
        3.times { GC.start }
      end
      abort "the child failed" unless Process.wait2(child).last.success?
      producer.close rescue puts $!.records.size
    RUBY

    assert_equal "1\n", script.stdout
  end

  def test_a_child_has_its_own_handler_thread_and_a_handler_may_fork
    script = run_script(denying_server, <<~RUBY)
      handler = Telekinesis::Producer::NoopFailureHandler.new
      def handler.on_kinesis_error(_, pairs) = (child = fork) ? Process.wait(child) : puts(pairs.dig(0, 1))
      producer = build(failure_handler: handler)
      producer.put("key", "parent") && producer.flush
      Process.wait(fork { producer.put("key", "child") })
    RUBY

    assert_equal "parent\nchild\n", script.stdout
  end

  def test_forking_while_threads_produce
    forks = SOAK ? 200 : 20
    # The server has a thread for each connection.
    server = fault_server do |request|
      request.entries.each { assert_equal (Thread.current[:sender] ||= _1), _1, "two processes share a connection" }
    end
    script = spawn_script(server, <<~RUBY)
      producer = build(queue_size: 1000, send_every_ms: 1)
      2.times { Thread.new { loop { producer.put("parent", "") && sleep(0.0002) } } }
      wait = ->(child) { Process.wait2(child).last.success? }
      all_delivered = Array.new(#{forks}) do |number|
        wait.call(fork do
          (number.even? ? producer : build).put("child", number)
          exit(number % 5 != 0 || wait.call(fork { producer.put("grandchild", number) }))
        end)
      end
      exit(all_delivered.all?)
    RUBY

    assert_predicate script.wait(timeout: forks * 5), :success?, script.output
    numbers = server.accepted.group_by(&:first).transform_values { |pairs| pairs.map { _1.last.to_i } }
    assert_equal [[*0...forks], [*(0...forks).step(5)]], numbers.values_at("child", "grandchild")
  end

  def test_daemon_flushes_first_and_the_producer_works_afterwards
    run_script(server = fault_server, <<~RUBY)
      producer = build(send_every_ms: 600_000)
      producer.put("key", "before")
      Process.daemon(true, true)
      producer.put("key", "after")
    RUBY

    wait_until { server.accepted.size == 2 }
    assert_equal %w[before after], values_at(server)
  end

  def test_daemon_raises_rather_than_lose_records
    script = run_script(denying_server, "build.put('key', 'value'); Process.daemon rescue p $!.records.dig(0, 1)")

    assert_equal %("value"\n), script.stdout
  end

  def test_puma_workers_share_a_preloaded_producer_and_flush_it_when_they_stop
    server = fault_server
    Dir.mktmpdir do |directory|
      puma = start_puma(server, directory)
      port = puma.wait_for(%r{Listening on http://127.0.0.1:(\d+)})[1]
      2.times { puma.wait_for(/Worker #{_1} .*booted/) }
      answers = Array.new(20) { Net::HTTP.get(URI("http://127.0.0.1:#{port}/#{_1}")) }
      puma.signal("TERM")
      puma.wait

      assert_equal ["true"], answers.uniq
      assert_equal ["boot", *Array.new(20) { "/#{_1}" }].sort, values_at(server).sort
      refute_match(/WARNING: Detected/, puma.output)
    end
  end

  private

  def start_puma(server, directory)
    File.write("#{directory}/config.ru", <<~RUBY)
      require "telekinesis"
      EVENTS = Telekinesis::Producer::AsyncProducer.create(#{connection(server).merge(send_every_ms: 600_000)})
      EVENTS.put("key", "boot")
      run ->(env) { [200, {}, [EVENTS.put("key", env["PATH_INFO"]).to_s]] }
    RUBY
    spawn_process("puma", "-I", Subprocess::LIB, "-b", "tcp://127.0.0.1:0", "-w", 2, "--preload", chdir: directory)
  end
end
