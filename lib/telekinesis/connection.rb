# frozen_string_literal: true

module Telekinesis
  # The options that every producer and consumer takes: which stream, where, and as whom.
  #
  # @api private
  class Connection
    KEYS = {
      access_key_id: Options.string(default: :required),
      secret_access_key: Options.string(default: :required),
      session_token: Options.rule("a String") { |token| token if token.is_a?(String) }
    }.freeze

    URL = Options.rule("an http:// or https:// URL") do |url|
      url.to_s.dup.freeze if url.to_s.b.match?(%r{\Ahttps?://[[:graph:]&&[^/?#]]+(/[[:graph:]]*)?\z}i)
    end

    OPTIONS = {
      stream: Options.string(default: :required),
      credentials: Options.rule("a Hash of keys, or an object that answers credentials") do |given|
        if given.respond_to?(:to_hash)
          given.to_hash.empty? ? given.to_hash : Options.parse(given, KEYS)
        elsif given.respond_to?(:credentials)
          given
        end
      end,
      credentials_from: Options.one_of(:environment, :profile, :web_identity, :container, :instance),
      region: Options.string,
      dynamodb_region: Options.string,
      profile: Options.string,
      role_arn: Options.string,
      endpoint: Options.rule("#{URL.expected}, or a Testing::Backend") do |given|
        given.respond_to?(:native_backend) ? given : URL.convert.call(given)
      end,
      kinesis_endpoint: URL,
      dynamodb_endpoint: URL,
      request_timeout: Options.duration(default: 30, zero: false)
    }.freeze

    # @param options [Hash] parsed by {OPTIONS}, perhaps among other rules
    def initialize(options)
      @options = options.slice(*OPTIONS.keys)
    end

    def stream = @options.fetch(:stream)
    def endpoint = @options[:endpoint]

    # A new native connection, which only this process can use. It starts the gem's threads.
    def open
      Reporter.start
      credentials = @options[:credentials]
      return Native::Connection.memory(endpoint.native_backend, stream) if endpoint.respond_to?(:native_backend)

      provider = CredentialProviders.register(credentials) unless credentials.nil? || credentials.is_a?(Hash)
      Native::Connection.aws(JSON.generate(settings), provider)
    end

    def inspect = "#<#{self.class} stream=#{stream.inspect}>"

    private

    def settings
      credentials = @options[:credentials]
      @options.except(:endpoint).merge(
        kinesis_endpoint: @options[:kinesis_endpoint] || endpoint,
        dynamodb_endpoint: @options[:dynamodb_endpoint] || endpoint,
        credentials: (credentials if credentials.is_a?(Hash) && !credentials.empty?)
      )
    end
  end
end
