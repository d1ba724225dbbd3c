# frozen_string_literal: true

require_relative "lib/telekinesis/version"

Gem::Specification.new do |spec|
  spec.name = "telekinesis"
  spec.version = Telekinesis::VERSION
  spec.authors = ["The telekinesis maintainers"]
  spec.license = "MIT"
  spec.summary = "Amazon Kinesis for Ruby, with a Rust core and no JVM"
  spec.description = "Producers that batch and retry without losing records, and a consumer that shares a stream " \
                     "between workers through KCL-format leases in DynamoDB."

  spec.required_ruby_version = ">= 3.1"
  spec.requirements = ["Rust 1.94.1 or later, a C compiler and libclang, to build from source"]
  spec.metadata["rubygems_mfa_required"] = "true"

  spec.files = Dir.glob(
    %w[*.md LICENSE Cargo.{toml,lock} docs/* examples/* exe/* ext/**/*.{h,rb,rs,toml} lib/**/*.rb sig/**/*.rbs],
    base: __dir__
  ).grep_v(%r{/target/})
  spec.extensions = ["ext/telekinesis/extconf.rb"]
  spec.bindir = "exe"
  spec.executables = Dir.glob("*", base: File.join(__dir__, "exe"))
end
