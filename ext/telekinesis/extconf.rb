# frozen_string_literal: true

require "rbconfig"
require "shellwords"

build = [RbConfig.ruby, "-r", File.join(__dir__, "cargo_build.rb"), "-e", "CargoBuild.install_and_clean(*ARGV)"]

# RubyGems sets sitearchdir: in RbConfig or, in later versions, on make's command line.
File.write("Makefile", <<~MAKE)
  sitearchdir = #{RbConfig::CONFIG.fetch("sitearchdir")}

  .PHONY: all clean install
  all clean:
  install:
  \t#{build.shelljoin} "$(sitearchdir)"
MAKE
