# frozen_string_literal: true

namespace :bench do
  desc "Time a fleet's start, growth, restart and failover, and measure one process that holds 500 shards"
  task fleet: :compile do
    ruby "bench/fleet.rb"
  end
end
