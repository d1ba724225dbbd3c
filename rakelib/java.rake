# frozen_string_literal: true

namespace :java do
  desc "Copy the Java KCL 2.x and 3.x from Maven Central into tmp/java-kcl"
  task :fetch do
    # In a process of its own, since loading it replaces the proxy and AWS settings.
    ruby "-r./test/support/java_kcl", "-e", "[JavaKcl::V2, JavaKcl::V3].each(&:fetch)"
  end
end
