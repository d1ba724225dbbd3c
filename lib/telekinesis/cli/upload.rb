# frozen_string_literal: true

module Telekinesis
  module CLI
    # One run of `put`. Rust handles the lines; this feeds it chunks, and tells how it is going.
    class Upload
      CHUNK_BYTES = 256 * 1024
      SECONDS_BETWEEN_FRAMES = 0.1
      BAR_WIDTH = 24

      def initialize(native, input, stream)
        @native = native
        @input = input
        @stream = stream
        @bytes = (input.stat.size - input.pos if input.stat.file?)
        @began = now
        @signals = []
      end

      # @return [Boolean] whether every line was sent
      def run
        %i[INT TERM].each { |name| Signal.trap(name) { stop(name) } }
        reader = Threads.start("put") { feed }
        progress = watch
        reader.kill
        summarise(progress)
        @native.raise_failure
        raise Error, "Could not read the input: #{@read_error.message}." if @read_error
        raise @signals.first == :INT ? Interrupt : SignalException.new(:TERM) if @signals.any?

        progress[:refused].zero?
      end

      private

      def feed
        chunk = String.new
        nil while @native.push(@input.readpartial(CHUNK_BYTES, chunk))
      rescue EOFError
        @native.push(nil)
      rescue SystemCallError => e
        @read_error = e
      ensure
        @native.close_input
      end

      def stop(signal)
        @signals << signal
        return @native.abandon if @signals.size > 1

        @native.close_input
        CLI.say("Sending what has been read. Interrupt again to give it up.")
      end

      def watch
        loop do
          ended, refusals, progress = JSON.parse(@native.poll(SECONDS_BETWEEN_FRAMES), symbolize_names: true)
          refusals.each { |refusal| CLI.say("telekinesis: line #{refusal[:line]}: #{refusal[:reason]}") }
          return progress if ended

          draw(progress) if Terminal.interactive?($stderr) && !@input.tty?
        end
      end

      def draw(progress)
        parts = ["#{Terminal.number(progress[:sent])} sent", "#{Terminal.number(progress[:sent] / elapsed)}/s"]
        if @bytes&.positive?
          done = fraction_done(**progress)
          parts.unshift(Terminal.bar(done, BAR_WIDTH), "#{(done * 100).floor}%")
          parts << "#{Times.span((elapsed / done) - elapsed)} left" if done.positive?
        end
        $stderr.write(Terminal.fresh_line, parts.join("  ")[0, Terminal.size($stderr).last - 1])
      end

      # Reading runs ahead of sending.
      def fraction_done(bytes_read:, sent:, waiting:, **)
        sent.zero? ? 0.0 : (bytes_read.fdiv(@bytes) * sent / (sent + waiting)).clamp(0.0, 1.0)
      end

      def summarise(progress)
        sent, refused, resume_at = progress.values_at(:sent, :refused, :first_unconfirmed)
        $stderr.write(Terminal.fresh_line)
        return if resume_at ? sent.zero? : refused.zero? && !$stderr.tty?

        CLI.say(["Sent #{Terminal.count(sent, "record")} to #{@stream} in #{elapsed.round(1)} s.",
                 ("Left out #{Terminal.count(refused, "line")}." if refused.positive?),
                 ("Lines from #{resume_at} on may not have been sent." if resume_at)].compact.join(" "))
      end

      def elapsed = now - @began
      def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    end
  end
end
