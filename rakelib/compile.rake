# frozen_string_literal: true

require_relative "../ext/telekinesis/cargo_build"

desc "Build the native library for this Ruby into lib/"
task :compile do
  CargoBuild.install("lib")
end
