# frozen_string_literal: true

require_relative "cli_helper"

# A processor to run, and a stream to run it on.
module RunHelper
  include CliHelper

  # It waits in a batch with the record "hold" until the file "go" exists, and raises on "bad".
  PROCESSOR = <<~'RUBY'
    class Printer
      def process_records(input)
        input.records.each do |record|
          raise "a bad record" if record.text == "bad"

          $stdout.write("#{record.text} in #{Process.pid}\n")
          hold_on if record.text == "hold"
        end
        input.checkpointer.checkpoint
      end

      def hold_on = (sleep 0.02 until File.exist?("go"))
    end
  RUBY

  def app = @app ||= unique_name("app")
  def stream(shards: 1) = @stream ||= kinesalite.create_stream(shards:)
  def put(*texts) = kinesalite.put_records(stream, texts.map { [_1, _1] })
  def leases = dynalite.scan(app).map { |item| item.transform_values { _1.values.first } }

  def start(*flags, processor: "Printer", **options)
    write_file("printer.rb", PROCESSOR)
    spawn_cli("run", processor, "-r", "printer.rb", "--stream", stream, "--app", app, "--from", "oldest",
              "-o", "idle_time_between_reads_in_millis=50", *endpoints, *flags, chdir: scratch, **options)
  end

  def start_holding(*flags)
    put("hold")
    start(*flags).tap { _1.wait_for("hold in") }
  end

  # The values of a metric's series.
  def metric(process, name)
    fetch(process, "/metrics").body.scan(/^telekinesis_#{name}\{.*\} (\S+)$/).flatten.map(&:to_f)
  end
end
