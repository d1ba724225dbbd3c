# frozen_string_literal: true

namespace :lint do
  desc "Check the Rust code with rustfmt and clippy"
  task :rust do
    sh "cargo fmt --all --check"
    sh "cargo clippy --workspace --all-targets --locked -- -D warnings"
  end

  desc "Check the Ruby code with RuboCop"
  task :ruby do
    sh "rubocop"
  end

  desc "Check that the signatures in sig/ are valid and match lib/"
  task rbs: :compile do
    ruby "-Ilib", "rakelib/signature_check.rb"
  end
end

desc "Run every linter"
task lint: %w[lint:ruby lint:rbs lint:rust]
