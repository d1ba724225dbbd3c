# frozen_string_literal: true

namespace :bench do
  desc "Compare `telekinesis forward` with wrk, against one nginx (needs wrk)"
  task forward: :compile do
    ruby "bench/relay/forward.rb"
  end

  desc "Compare `telekinesis multilang` with the Java MultiLangDaemon (needs Java and Maven)"
  task multilang: %w[compile java:fetch] do
    sh "script/loopback-only", RbConfig.ruby, "bench/relay/multilang.rb"
  end
end
