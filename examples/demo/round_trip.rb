# frozen_string_literal: true

module Demo
  # Sends the lines, reads them with two workers, and compares.
  class RoundTrip
    # How long to wait with no progress.
    PATIENCE = 60

    def initialize(stage, lines)
      @stage = stage
      @lines = lines
      @app = "telekinesis-demo-#{SecureRandom.hex(4)}"
      @arrived = {}
      @counts = Hash.new(0)
      @lock = Mutex.new
    end

    # Returns whether every line came back unchanged.
    def run
      puts "Sending #{number(@lines.size)} lines through #{@stage}."
      @workers = %w[worker-1 worker-2].map { |name| worker(name) }
      @threads = @workers.map { |worker| worker.run(true).tap { _1.report_on_exception = false } }
      wait_until { @stage.shared? ? @workers.all? { _1.stats.size == 2 } : @workers.any? { _1.stats.any? } }

      started = now
      produce
      wait_until { @arrived.size == @lines.size }
      report(now - started)
    ensure
      clean_up
    end

    private

    def worker(name)
      options = { app: @app, worker_id: name, idle_time_between_reads_in_millis: @stage.pause_millis }
      Telekinesis::Consumer::KCL.new(**@stage.options, **options) do
        Telekinesis::Consumer::Block.new { |records| @lock.synchronize { note(name, records) } }
      end
    end

    # A key holds the line's number, and tells our records from others in the stream.
    def note(worker, records)
      ours = records.select { |record| record.partition_key&.start_with?(@app) }
      ours.each { |record| @arrived[record.partition_key.delete_prefix("#{@app}/").to_i] = record.data }
      @counts[[worker, ours.first.shard_id]] += ours.size if ours.any?
    end

    def produce
      producer = Telekinesis::Producer::AsyncProducer.create(**@stage.options, send_every_ms: 10)
      @lines.each_with_index do |line, index|
        split(producer) if index == @lines.size / 2
        producer.put("#{@app}/#{index}", line)
      end
      producer.close
    end

    def split(producer)
      producer.flush
      children = @stage.split
      puts "Halfway, a shard splits into #{children.join(" and ")}." if children
    end

    def wait_until
      progress = nil
      until yield
        @threads.each { |thread| thread.join(0.002) }
        progress = [@arrived.size, now] unless progress&.first == @arrived.size
        raise Telekinesis::Error, "nothing more has arrived for #{PATIENCE} s" if now - progress.last > PATIENCE
      end
    end

    def report(seconds)
      puts "", @counts.sort.map { |(worker, shard), count|
                 "  #{worker}  #{shard}  #{number(count).rjust(9)} lines"
               }, ""
      altered = @lines.each_index.count { |index| @arrived[index] != @lines[index].b }
      verdict = altered.zero? ? "Every line arrived, byte for byte" : "#{number(altered)} lines were altered"
      puts "#{verdict}: #{number(@lines.size)} in #{seconds.round(2)} s, #{number(@lines.size / seconds)} a second."
      altered.zero?
    end

    def clean_up
      @workers&.each(&:shutdown)
      Telekinesis::Connection.new(request_timeout: 10, **@stage.options).open.delete_table(@app) if @workers
    rescue Telekinesis::Aws::KinesisError => e
      warn "demo: #{e.message}" unless %w[ResourceNotFoundException ConfigurationError].include?(e.cause.code)
    end

    def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    def number(value) = value.round.to_s.gsub(/\B(?=(\d{3})+\z)/, ",")
  end
end
