# frozen_string_literal: true

require "fileutils"

# The Ruby blocks of a Markdown page, for tests that run what the docs show.
class DocPage
  ROOT = File.expand_path("../..", __dir__)
  # A fence is matched whole, so that a comment inside it is never taken for a heading.
  HEADING_OR_FENCE = /^\#+ (?<heading>[^\n]+)$|^```(?<language>\w*)\n(?<code>.*?)^```$/m
  FILE_NAME = %r{\A# ([\w/]+\.\w+)$}

  # +path+ is relative to the project's root.
  def initialize(path)
    @path = path
    heading = nil
    @blocks = text.scan(HEADING_OR_FENCE).filter_map do |title, language, code|
      heading = title || heading
      [heading, code] if language == "ruby"
    end
  end

  def text = File.read(File.join(ROOT, @path), encoding: Encoding::UTF_8)

  # The blocks directly under these headings, or all of them.
  def blocks(*headings)
    return @blocks.map(&:last) if headings.empty?

    by_heading = @blocks.group_by(&:first)
    headings.flat_map { |heading| by_heading.fetch(heading) { raise "#{@path} has no Ruby under #{heading}" } }
            .map(&:last)
  end

  # The same, as one program.
  def source(...) = blocks(...).join("\n")

  # Saves each block that opens with a comment such as "# app/models/event.rb" under that name, and returns the names.
  def write_files(directory, *headings)
    blocks(*headings).filter_map do |code|
      next unless (name = code[FILE_NAME, 1])

      FileUtils.mkdir_p(File.dirname(path = File.join(directory, name)))
      File.write(path, code)
      name
    end
  end
end
