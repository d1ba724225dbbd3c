# frozen_string_literal: true

# The aws-sdk-kinesis gem or, where only aws-sdk-core is installed, a client for three operations declared on it.
# The validator, serializer, parser, signer and HTTP client are the core's either way.

if Gem::Specification.find_all_by_name("aws-sdk-kinesis").any?
  require "aws-sdk-kinesis"
else
  require "aws-sdk-core"

  module Aws
    # Stands in for the gem.
    module Kinesis
      # The shapes of the operations.
      module Api
        include Seahorse::Model

        STRING, BLOB, INTEGER, TIME = %i[StringShape BlobShape IntegerShape TimestampShape].map do |kind|
          Shapes.const_get(kind).new(name: kind.to_s)
        end

        def self.ref(shape, **options) = Shapes::ShapeRef.new(shape:, **options)
        def self.list(**members) = Shapes::ListShape.new(name: "List").tap { _1.member = structure(**members) }

        def self.structure(**members)
          shape = Shapes::StructureShape.new(name: "Structure")
          members.each do |name, type|
            shape.add_member(name, ref(type, location_name: name.to_s.split("_").map(&:capitalize).join))
          end
          shape.struct_class = Struct.new(*members.keys) { include Aws::Structure }
          ref(shape)
        end

        entry = { data: BLOB, partition_key: STRING }
        placement = { sequence_number: STRING, shard_id: STRING }
        results = list(**placement, error_code: STRING, error_message: STRING)
        records = list(**entry, sequence_number: STRING, approximate_arrival_timestamp: TIME, encryption_type: STRING)
        OPERATIONS = {
          put_record: [{ stream_name: STRING, **entry }, placement],
          put_records: [{ stream_name: STRING, records: list(**entry) },
                        { failed_record_count: INTEGER, records: results }],
          get_records: [{ shard_iterator: STRING },
                        { records:, next_shard_iterator: STRING, millis_behind_latest: INTEGER }]
        }.freeze

        API = Seahorse::Model::Api.new
        API.metadata = { "endpointPrefix" => "kinesis", "jsonVersion" => "1.1", "protocol" => "json",
                         "signatureVersion" => "v4", "targetPrefix" => "Kinesis_20131202" }
        OPERATIONS.each do |name, (input, output)|
          operation = Operation.new
          operation.name = name.to_s.split("_").map(&:capitalize).join
          operation.input = structure(**input)
          operation.output = structure(**output)
          API.add_operation(name, operation)
        end
      end

      require "aws-sdk-core/plugins/protocols/json_rpc"
      require "aws-sdk-core/plugins/signature_v4"

      # With the plugins of a generated client that do any work for these operations.
      class Client < Seahorse::Client::Base
        set_api(Api::API)
        add_plugin(Seahorse::Client::Plugins::ContentLength)
        %w[CredentialsConfiguration ParamConverter ParamValidator UserAgent RetryErrors RegionalEndpoint DefaultsMode
           StubResponses SignatureV4 Protocols::JsonRpc].each { add_plugin(Aws::Plugins.const_get(_1)) }
      end
    end
  end
end
