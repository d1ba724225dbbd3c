# frozen_string_literal: true

module Telekinesis
  module CLI
    # The Java credentials provider that a properties file names, as connection options.
    module JavaCredentials
      # Under the names of both Java SDKs.
      WITHOUT_ARGUMENTS = {
        "DefaultCredentialsProvider" => {},
        "DefaultAWSCredentialsProviderChain" => {},
        "EnvironmentVariableCredentialsProvider" => { credentials_from: :environment },
        "ProfileCredentialsProvider" => { credentials_from: :profile },
        "WebIdentityTokenFileCredentialsProvider" => { credentials_from: :web_identity },
        "WebIdentityTokenCredentialsProvider" => { credentials_from: :web_identity },
        "ContainerCredentialsProvider" => { credentials_from: :container },
        "InstanceProfileCredentialsProvider" => { credentials_from: :instance }
      }.freeze
      AMAZONS_PACKAGE = /\A(com\.amazonaws|software\.amazon)\.([a-z0-9]+\.)+/
      ASSUME_ROLE = /\A(Kcl)?(Sts|STS)AssumeRole(Session)?CredentialsProvider\z/

      # @param text [String] such as "ProfileCredentialsProvider|staging"
      # @return [Hash, nil] nil if they might not be the same credentials
      def self.options(text)
        return if text.include?(",")

        name, *arguments = text.sub(AMAZONS_PACKAGE, "").split("|").map(&:strip)
        case [name, *arguments.grep_v(/\AendpointRegion=/)]
        in [_] then WITHOUT_ARGUMENTS[name]
        in ["ProfileCredentialsProvider", profile] then { credentials_from: :profile, profile: }
        in [ASSUME_ROLE, role_arn, /\A[^=]+\z/] then { role_arn: }
        else nil
        end
      end
    end
  end
end
