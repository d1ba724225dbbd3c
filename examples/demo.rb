# frozen_string_literal: true

# What script/demo runs: lines go through an AsyncProducer, and two workers read them back.

require "optparse"
require_relative "demo/stages"
require_relative "demo/round_trip"

def lines_of(path)
  text = File.read(path, mode: "rb:BOM|UTF-8")
  text = text.encode(Encoding::UTF_8) unless text.encoding == Encoding::UTF_8
  lines = text.b.lines(chomp: true).grep(/\S/n)
  lines.empty? ? abort("demo: #{path} has no lines") : lines
end

def generated_events(count)
  Array.new(count) { |id| %({"id":#{id},"user":#{id * 7919 % 1000},"action":"#{%w[view click buy][id % 3]}"}) }
end

$stdout.sync = true
build_stage = -> { Demo::InMemory.new }
parser = OptionParser.new("Usage: script/demo [--emulators | --stream NAME] [FILE]") do |flags|
  flags.separator "Sends FILE's lines, or generated events, through a stream in this process, and reads them back."
  flags.on("--emulators", "Use local servers, over HTTP") { build_stage = -> { Demo::Emulated.new } }
  flags.on("--stream NAME", "Write to this stream of yours, with your AWS settings") do |name|
    build_stage = -> { Demo::YourStream.new(name) }
  end
end

begin
  path, *surplus = parser.parse(ARGV)
  abort parser.help if surplus.any?
  lines = lines_of(path) if path
  stage = build_stage.call
  exit Demo::RoundTrip.new(stage, lines || generated_events(stage.class::EVENTS)).run
rescue OptionParser::ParseError, SystemCallError, EncodingError, ArgumentError, Telekinesis::Error => e
  abort "demo: #{e.message}"
rescue Interrupt
  abort "demo: interrupted"
end
