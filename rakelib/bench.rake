# frozen_string_literal: true

namespace :bench do
  # In a process of its own, since loading it replaces the proxy and AWS settings.
  task :peers do
    ruby "-r./bench/cost/peers", "-e", "CostBench::Peers.fetch"
  end

  desc "Rewrite the figures of docs/performance.md and README.md from the last whole run"
  task :page do
    ruby "bench/cost/page.rb"
  end

  desc "Time a fleet's start, growth, restart and failover, and measure one process that holds 500 shards"
  task fleet: :compile do
    ruby "bench/fleet.rb"
  end

  desc "Compare `put` and `tail` with the library's own rates (ITEMS=1000000, ROUNDS=3)"
  task cli: :compile do
    ruby "bench/cli.rb"
  end

  desc "Compare `telekinesis forward` with wrk, against one nginx (needs wrk)"
  task forward: :compile do
    ruby "bench/relay/forward.rb"
  end

  desc "Compare `telekinesis multilang` with the Java MultiLangDaemon (needs Java and Maven)"
  task multilang: %w[compile java:fetch] do
    sh "script/loopback-only", RbConfig.ruby, "bench/relay/multilang.rb"
  end

  desc "Compare a pipeline with plain threads joined by SizedQueues (ITEMS=1000000, ROUNDS=5)"
  task pipeline: :compile do
    ruby "-Ilib", "bench/pipeline.rb"
  end
end

desc "Measure this gem beside its peers, and rewrite docs/performance.md (ONLY=pattern and CLIENTS=a,b only print)"
task bench: %w[compile bench:peers] do
  sh "script/setup", "emulators"
  sh "script/loopback-only", RbConfig.ruby, "bench/cost.rb"
  Rake::Task["bench:page"].invoke unless ENV.key?("ONLY") || ENV.key?("CLIENTS")
end
