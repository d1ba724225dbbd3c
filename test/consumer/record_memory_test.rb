# frozen_string_literal: true

require_relative "../test_helper"

# A record points into its batch's native memory, which must last exactly as long as the record is held.
class RecordMemoryTest < Minitest::Test
  SETUP = <<~RUBY
    require "telekinesis/testing"
    KINESIS = Telekinesis::Testing::Backend.new
    KINESIS.create_stream("events")
    PAIRS = Array.new(20) { ["key", "value \#{_1} " * 20] }
    Telekinesis::Producer::SyncProducer.create(stream: "events", endpoint: KINESIS, ordered: true).put_all(PAIRS)
    def check(record, index) = [record.partition_key, record.data] == PAIRS[index] || abort("wrong: \#{record.inspect}")
  RUBY

  def test_one_kept_record_survives_every_kind_of_collection
    process = run_ruby(SETUP + <<~RUBY)
      GC.stress = 1
      kept = [KINESIS.records("events")[0]]
      GC.stress = false
      [-> { GC.start(full_mark: false) }, -> { GC.start(immediate_mark: false, immediate_sweep: false) },
       -> { GC.compact }, -> { GC.verify_compaction_references(toward: :empty) }].cycle(4) do |collect|
        kept << KINESIS.records("events")[kept.size]
        collect.call
        50.times { KINESIS.records("events") } # Takes the place of whatever was freed.
        kept.each_with_index { |record, index| check(record, index) }
      end
      GC.verify_internal_consistency
    RUBY
    assert_predicate process, :success?, process.output
  end

  def test_a_batch_is_freed_with_its_last_record
    process = run_ruby(SETUP + <<~RUBY)
      kept = Array.new(500) { KINESIS.records("events").last }
      pages = -> { GC.start || ObjectSpace.each_object(Telekinesis.const_get(:Native)::Page).count }
      puts pages.call, (kept.clear && pages.call)
    RUBY
    held, left = process.stdout.split.map(&:to_i)
    assert_operator held, :>=, 500, process.output
    assert_operator left, :<, 50
  end
end
