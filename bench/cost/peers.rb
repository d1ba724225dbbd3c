# frozen_string_literal: true

require_relative "../../test/support/java_kcl"

module CostBench
  HOME = File.expand_path("../../tmp/bench", __dir__)

  # Where the other clients come from.
  module Peers
    KPL_JARS = File.join(HOME, "kpl")
    PYTHON = File.join(HOME, "kcl-rs/bin/python")

    class << self
      # Copies what is missing from PyPI and Maven Central, and says what a peer that cannot be had needs.
      def fetch
        lacks("The Ruby SDK", "the aws-sdk-kinesis gem, or Debian's ruby-aws-sdk-core") unless sdk_gem
        lacks("kcl-rs", "python3 with venv, and PyPI") unless fetch_kcl_rs
        lacks("The Java peers", "a JDK, Maven and Maven Central") unless fetch_jars
      end

      def sdk_gem = %w[aws-sdk-kinesis aws-sdk-core].flat_map { Gem::Specification.find_all_by_name(_1) }.first

      private

      def lacks(peer, needs) = warn("#{peer} will not be run without #{needs}.")

      def fetch_kcl_rs
        return true if system(PYTHON, "-c", "import kcl_rs")

        system("python3", "-m", "venv", File.join(HOME, "kcl-rs")) &&
          system(PYTHON, "-m", "pip", "install", "--quiet", "kcl-rs==0.1.4")
      end

      def fetch_jars
        JavaKcl::V3.fetch
        Dir[File.join(KPL_JARS, "amazon-kinesis-producer-*")].any? ||
          system("mvn", "--quiet", "--batch-mode", "--strict-checksums", "--file", "#{__dir__}/clients/kpl.pom.xml",
                 "dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=#{KPL_JARS}")
      rescue RuntimeError, SystemCallError
        false
      end
    end
  end
end
