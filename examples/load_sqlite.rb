# frozen_string_literal: true

# Loads a stream of orders, such as {"id": 1, "customer": "Acme", "cents": 950}, into a SQLite table.
# Stop it with Ctrl-C, or kill it: the next run goes on from the last commit, and each order ends up there once.
#
#   ruby examples/load_sqlite.rb STREAM orders.db

require "json"
require "sqlite3"
require "telekinesis/pipeline"

# Turns a record into a table's name and a row. A step that raised on a bad record would stop at it at every start.
class ParseOrder < Telekinesis::Pipeline::Destination
  def write(record)
    case parse(record)
    in { id: Integer => id, customer: String => customer, cents: Integer => cents } if storable?(id, cents)
      push([:orders, [id, customer, cents]])
    else
      push([:rejects, ["#{record.shard_id}/#{record.sequence_number}/#{record.sub_sequence_number}", record.data]])
    end
  end

  private

  def storable?(*integers) = integers.all? { _1.bit_length < 64 }

  def parse(record)
    JSON.parse(record.text, symbolize_names: true)
  rescue JSON::ParserError
    nil
  end
end

# Inserts rows in transactions. A record can come twice, so a row that is there already is replaced.
class Load < Telekinesis::Pipeline::Destination
  SCHEMA = <<~SQL
    CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, customer TEXT NOT NULL, cents INTEGER NOT NULL);
    CREATE TABLE IF NOT EXISTS rejects (position TEXT PRIMARY KEY, data BLOB NOT NULL);
  SQL

  def initialize(path:)
    super()
    @database = SQLite3::Database.new(path)
    @database.busy_timeout = 10_000
    @database.execute_batch(SCHEMA)
    @inserts = { orders: @database.prepare("INSERT OR REPLACE INTO orders VALUES (?, ?, ?)"),
                 rejects: @database.prepare("INSERT OR REPLACE INTO rejects VALUES (?, ?)") }
    @rows = []
  end

  def write(row)
    @rows << row
    flush if @rows.size >= 1000
  end

  # The pipeline calls this before each checkpoint.
  def flush
    @database.transaction
    @rows.each { |table, values| @inserts.fetch(table).execute(values) }
    @database.commit
    @rows.clear
  end

  def finish
    @inserts.each_value(&:close)
    @database.close
  end
end

abort "Usage: #{$PROGRAM_NAME} STREAM DATABASE" unless ARGV.size == 2
stream, path = ARGV

pipeline = Telekinesis::Pipeline.new(
  read: { class: Telekinesis::Pipeline::KinesisSource, next: ["parse"],
          params: { stream:, app: "#{stream}-sqlite", initial_position_in_stream: "TRIM_HORIZON" } },
  parse: { class: ParseOrder, next: ["load"] },
  load: { class: Load, params: { path: } }
)
Telekinesis.subscribe("consumer.batch") { warn "#{pipeline.stats.dig(:read, :count)} records read" }
%w[INT TERM].each { |signal| trap(signal) { pipeline.stop } }
pipeline.start.join
