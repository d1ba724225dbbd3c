# frozen_string_literal: true

module Telekinesis
  class Pipeline
    # A step's queue. Any thread adds items one by one, and the step's thread takes all that there are.
    #
    # Adding takes no lock unless the taker sleeps or the queue is full: the GVL makes each Array call atomic. No
    # wake-up is lost, since the adder appends and then reads `@alarm`, and the taker sets it and then looks for items.
    #
    # @api private
    class Inbox
      # The queue holds about this much of its step's work, so that a slow step does not hold up a checkpoint or a stop.
      SECONDS_OF_WORK = 0.25

      # @param size [Integer] the most items, counting those that were taken and are not yet written
      # @param feeders [Integer] how many steps add to it
      def initialize(size, feeders)
        @items = []
        @most = [size / 2, 1].max
        @alarm = @room = 1
        @feeders = feeders
        @flushes_asked = @flushes_taken = @flushes_done = 0
        @closed = false
        @lock = Mutex.new
        @work = ConditionVariable.new
        @progress = ConditionVariable.new
      end

      def size = @items.size

      # @raise [Halt] once it is closed
      def <<(item)
        attend if (@items << item).size >= @alarm
      end

      # Returns once the step has written all that was added before the call, and has flushed.
      #
      # @raise [Halt] once it is closed
      def await_flush
        @lock.synchronize do
          ticket = @flushes_asked += 1
          @work.signal
          wait_until { @flushes_done >= ticket }
        end
      end

      # One of the steps that add to it has ended.
      def feeder_ended
        @lock.synchronize do
          @feeders -= 1
          @work.signal
        end
      end

      # Waits for work.
      #
      # @return [Array(Array, Symbol)] the items, and what follows them: :flush, :finish or nil
      # @raise [Halt] once it is closed
      def take
        @lock.synchronize do
          wait_for_work
          @flushes_taken = @flushes_asked
          @progress.broadcast
          [@items.slice!(0..), sequel]
        end
      end

      # The step has done the flush that was taken last.
      def flushed
        @lock.synchronize do
          @flushes_done = @flushes_taken
          @progress.broadcast
        end
      end

      # The step took this long to write this many. It counts from the next take.
      def pace(count, seconds)
        fitting = seconds.positive? ? count * SECONDS_OF_WORK / seconds : @most
        @room = fitting.clamp(1, [@room * 2, @most].min).to_i
      end

      def close
        @lock.synchronize do
          @closed = true
          @alarm = 0
          @work.signal
          @progress.broadcast
        end
      end

      private

      def attend
        # An interrupt for a source waits until its item has reached every next step.
        Thread.handle_interrupt(Halt => :never) do
          @lock.synchronize do
            @alarm = @room unless @closed
            @work.signal
            wait_until { @items.size < @room }
          end
        end
      end

      def wait_until
        @progress.wait(@lock) until @closed || yield
        raise Halt if @closed
      end

      def wait_for_work
        until @closed
          @alarm = 1
          return @alarm = @room if !@items.empty? || sequel

          @work.wait(@lock)
        end
        raise Halt
      end

      def sequel
        return :finish if @feeders.zero?

        :flush if @flushes_asked > @flushes_done
      end
    end
  end
end
