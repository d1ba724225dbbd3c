# frozen_string_literal: true

# With these options cargo reuses what `rake compile` built, and so builds the AWS SDK only once. The core is left out
# because its tests pause the clock, a feature of tokio's that would rebuild everything above it.
release_tests = %w[cargo test --locked --release --workspace --exclude telekinesis-core]

namespace :test do
  desc "Run the Rust tests"
  task rust: %w[rust:core rust:adapters]

  namespace :rust do
    desc "Run the tests of the core, which needs no AWS SDK"
    task :core do
      sh "cargo test --locked --package telekinesis-core"
    end

    desc "Run the tests of the other crates, which start their own servers (ONLY=part of a test's name)"
    task :adapters do
      # Most of them wait on timers.
      sh(*release_tests, "--", "--test-threads=8", *ENV.fetch("ONLY", nil))
    end
  end
end

namespace :bench do
  desc "Compare the CPU that PutRecords and GetRecords take with our bodies and with the SDK's"
  task :bodies do
    sh(*release_tests, "--test", "aws", "--", "--ignored", "--nocapture", "cpu_for_each_record")
  end
end

namespace :soak do
  desc "Simulate 20,000 schedules of a consumer fleet, and 10,000 shards on 200 workers"
  task :fleet do
    sh({ "SCHEDULES" => ENV.fetch("SCHEDULES", "20000") },
       "cargo test --locked --package telekinesis-core --test fleet -- --include-ignored --nocapture")
  end
end
