# frozen_string_literal: true

require_relative "../test_helper"

# The quick part of what `rake test:install` shows.
class GemspecTest < Minitest::Test
  ROOT = File.expand_path("../..", __dir__)
  SPEC = Gem::Specification.load(File.join(ROOT, "telekinesis.gemspec"))

  def test_the_gem_holds_every_source_file
    sources = Dir.glob(%w[{exe,lib,sig}/**/* ext/*/{include,src}/**/*], base: ROOT).grep_v(/\.(so|bundle)\z/)

    assert_empty sources.select { File.file?(File.join(ROOT, _1)) } - SPEC.files
  end

  def test_the_crates_have_the_version_of_the_gem
    assert_equal SPEC.version.to_s, File.read(File.join(ROOT, "Cargo.toml"))[/^version = "(.+)"/, 1]
  end
end
