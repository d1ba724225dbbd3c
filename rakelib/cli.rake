# frozen_string_literal: true

namespace :bench do
  desc "Compare `put` and `tail` with the library's own rates (ITEMS=1000000, ROUNDS=3)"
  task cli: :compile do
    ruby "bench/cli.rb"
  end
end
