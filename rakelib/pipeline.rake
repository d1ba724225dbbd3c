# frozen_string_literal: true

namespace :bench do
  desc "Compare a three-step pipeline with plain threads joined by SizedQueues (ITEMS=1000000, ROUNDS=5)"
  task pipeline: :compile do
    ruby "-Ilib", "bench/pipeline.rb"
  end
end
