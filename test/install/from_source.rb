# frozen_string_literal: true

require_relative "install_case"

# Run by `rake test:install`.
class FromSourceTest < InstallCase
  # A copy of the checkout's build saves compiling the AWS crates again. Sharing it instead would let cargo, which
  # goes by modification times, take what is built here for the checkout's own.
  def setup
    super
    FileUtils.mkdir(target = File.join(@home, "target"))
    run!("cp", "-pR", File.join(ENV.fetch("CARGO_TARGET_DIR", "target"), "release"), target, chdir: ROOT, timeout: 600)
    @env["CARGO_TARGET_DIR"] = target
  end

  def test_gem_install
    gem_install(ENV.fetch("SOURCE_GEM"))

    assert_round_trip
    assert_equal aws_builds(File.expand_path(ENV.fetch("CARGO_TARGET_DIR", "target"), ROOT)),
                 aws_builds(@env.fetch("CARGO_TARGET_DIR")), "The install did not reuse cargo's output"
  end

  def test_a_gemfile_with_a_git_source
    bundle_install(%(gem "telekinesis", git: "file://#{repository_of_working_tree}"))

    assert_round_trip("-rbundler/setup")
  end

  private

  def aws_builds(target) = Dir.glob("#{target}/release/deps/libaws_sdk_kinesis-*.rlib").map { File.mtime(_1).to_i }

  def repository_of_working_tree
    repository = File.join(@home, "telekinesis.git")
    git = ["git", "--git-dir", repository, "--work-tree", ROOT, "-c", "user.name=test", "-c", "user.email=test@invalid"]
    run!("git", "init", "--bare", repository)
    run!(*git, "add", "--all", chdir: ROOT)
    run!(*git, "commit", "--no-gpg-sign", "--message", "The working tree", chdir: ROOT)
    repository
  end
end
