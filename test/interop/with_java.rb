# frozen_string_literal: true

require_relative "../test_helper"
require_relative "application"

# Run by `rake test:interop`.
class WithJavaTest < Minitest::Test
  IN_2X_MODE = {
    JavaKcl::V2 => {},
    JavaKcl::V3 => { clientVersionConfig: "CLIENT_VERSION_CONFIG_COMPATIBLE_WITH_2X" }
  }.freeze

  IN_2X_MODE.each do |kcl, properties|
    define_method("test_we_continue_from_the_checkpoints_of_#{kcl.version}") { we_continue(application(kcl)) }
    define_method("test_#{kcl.version}_continues_from_our_checkpoints") { java_continues(application(kcl)) }
    define_method("test_#{kcl.version}_shares_a_table_through_splits") { share(application(kcl, 4), properties) }
  end

  def test_a_live_native_leader_stops_our_worker
    app = application(JavaKcl::V3)
    app.write
    app.start_java
    app.await_checkpoints
    ruby = app.start_ruby

    refute_predicate ruby.wait(timeout: Application::PATIENCE), :success?
    assert_includes ruby.stderr, "KCL 3 worker java is assigning the leases"
    later = app.write
    app.await_checkpoints
    assert_empty later - app.serials_given_to("java")
  end

  private

  def application(kcl, shards = 2) = Application.new(kcl, shards:).tap { |app| defer { app.stop } }

  def we_continue(app)
    _, later = hand_over(app, from: -> { app.start_java }, to: -> { app.start_ruby }, &:stop)
    assert_equal later, app.serials_given_to("ruby")
  end

  def java_continues(app)
    ruby = -> { app.start_ruby(initial_position_in_stream: "TRIM_HORIZON") }
    # LATEST would skip records, if Java did not go by the table.
    java = -> { app.start_java(initialPositionInStream: "LATEST") }
    earlier, later = hand_over(app, from: ruby, to: java) { |worker| worker.signal("TERM") && worker.wait }
    assert_equal [earlier, later], [app.serials_given_to("ruby"), app.serials_given_to("java")]
  end

  # There is one split before the block stops the first worker, and one after. Returns what was written in each part.
  def hand_over(app, from:, to:)
    first = from.call
    # Java cannot begin a table after a split, since kinesis-mock mistakes the filter of its listing.
    earlier = app.write.tap { app.await_checkpoints } + app.split.then { app.write }
    app.await_checkpoints
    yield first
    later = app.write + app.split.then { app.write }
    to.call
    app.await_checkpoints
    [earlier, later]
  end

  def share(app, properties)
    app.start_java(**properties)
    writing_until(app, "Java to read") { app.deliveries.any? && app.shards_of("java").size == 4 }
    ruby = app.start_ruby
    writing_until(app, "an even share") { shares(app) == [2, 2] && app.serials_given_to("ruby").any? }
    split_a_shard_of_each(app)
    app.await_checkpoints

    assert_predicate ruby, :running?
    assert_complete_and_in_order(app)
  end

  def split_a_shard_of_each(app)
    children = %w[java ruby].map { app.shards_of(_1).first }.flat_map { app.split(_1) }
    writing_until(app, "the children to be read") { (children - app.deliveries.map(&:shard_id)).empty? }
    writing_until(app, "both to hold shards") { shares(app).all?(&:positive?) && shares(app).sum == 6 }
  end

  def shares(app) = %w[java ruby].map { app.shards_of(_1).size }

  def writing_until(app, what) = app.await(what) { app.write(10) && yield }

  # A lease that is taken by force can repeat a batch, so only first deliveries count.
  def assert_complete_and_in_order(app)
    firsts = app.deliveries.uniq(&:serial)
    assert_equal (0...app.written).to_a, firsts.map(&:serial).sort
    firsts.group_by(&:key).each_value { |ones| assert_equal ones.map(&:serial).sort, ones.map(&:serial) }
  end
end
