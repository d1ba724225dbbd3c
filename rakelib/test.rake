# frozen_string_literal: true

require_relative "parallel_tests"

desc "Run the Ruby tests (TEST=file, directory or glob; TESTOPTS=Minitest's options; JOBS=processes)"
task test: :compile do
  files = FileList[ENV.fetch("TEST", "test").split.map { File.directory?(_1) ? File.join(_1, "**/*_test.rb") : _1 }]
  abort "No test file matches" if files.empty?
  abort "The Ruby tests failed" unless ParallelTests.new(files.to_a, options: ENV.fetch("TESTOPTS", "")).run
end
