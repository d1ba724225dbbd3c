# frozen_string_literal: true

# Tests that are too long for CI, which runs them smaller or on paused time.
namespace :soak do
  {
    outage: ["Offer 1 GiB from eight threads to a server that refuses it", "memory_test.rb", "refuses_everything"],
    volume: ["Watch a producer's memory over ten million records", "memory_test.rb", "flat"],
    forks: ["Fork 200 times while threads produce", "fork_test.rb", "while_threads_produce"],
    pacing: ["Offer three times a stream's capacity over HTTP", "pacing_soak.rb", "capacity"]
  }.each do |name, (description, file, pattern)|
    desc description
    task name => :compile do
      sh({ "SOAK" => "1" }, FileUtils::RUBY, "test/producer/#{file}", "-n", "/#{pattern}/")
    end
  end

  desc "Check the producers' ledger in 200,000 seeded schedules"
  task :ledger do
    sh({ "SCHEDULES" => "200000" }, "cargo test --locked -p telekinesis-core --test producer simulation")
  end
end

desc "Run every soak"
task soak: %w[soak:ledger soak:outage soak:volume soak:forks soak:pacing]
