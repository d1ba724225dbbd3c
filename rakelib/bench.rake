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
end

desc "Measure this gem beside its peers, and rewrite docs/performance.md (ONLY=pattern and CLIENTS=a,b only print)"
task bench: %w[compile bench:peers] do
  sh "script/setup", "emulators"
  sh "script/loopback-only", RbConfig.ruby, "bench/cost.rb"
  Rake::Task["bench:page"].invoke unless ENV.key?("ONLY") || ENV.key?("CLIENTS")
end
