# frozen_string_literal: true

require "shellwords"

namespace :java do
  desc "Copy the Java KCL 2.x and 3.x from Maven Central into tmp/java-kcl"
  task :fetch do
    # In a process of its own, since loading it replaces the proxy and AWS settings.
    ruby "-r./test/support/java_kcl", "-e", "[JavaKcl::V2, JavaKcl::V3].each(&:fetch)"
  end
end

namespace :test do
  desc "Move an application to and from a real Java KCL, and run beside one (TESTOPTS=Minitest's options)"
  task interop: %w[compile java:fetch] do
    options = ENV.fetch("TESTOPTS", "").shellsplit
    sh "script/loopback-only", RbConfig.ruby, "-w", "test/interop/with_java.rb", "--verbose", *options
  end
end
