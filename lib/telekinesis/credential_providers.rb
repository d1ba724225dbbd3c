# frozen_string_literal: true

module Telekinesis
  # Asks Ruby credentials providers on behalf of the Rust side, which knows each by a number.
  #
  # @api private
  module CredentialProviders
    @providers = {}

    class << self
      # Keeps the provider alive until the Rust side lets go of the number.
      def register(provider)
        Threads.start_once("credentials", replace: true) { loop { serve(*Native.next_provider_call) } }
        holder = [provider]
        @providers[holder.object_id] = holder # rubocop:disable Lint/HashCompareByIdentity -- the id is the number
        holder.object_id
      end

      private

      def serve(number, request)
        return @providers.delete(number) unless request

        provider, = @providers.fetch(number)
        # On a thread of its own, so that a slow provider holds up no other.
        Threads.start("credentials-call") { ask(provider, request) }
      end

      def ask(provider, request)
        request.answer(JSON.generate(read(provider)))
      rescue Exception => e # rubocop:disable Lint/RescueException -- it becomes the request's error
        request.refuse(Logging.printable("#{provider.class}#credentials failed with #{Error.describe(e)}"))
      end

      def read(provider)
        credentials = provider.credentials
        raise Error, "it gave no credentials" unless credentials&.access_key_id && credentials&.secret_access_key

        {
          access_key_id: credentials.access_key_id.to_s,
          secret_access_key: credentials.secret_access_key.to_s,
          session_token: (credentials.session_token&.to_s if credentials.respond_to?(:session_token)),
          expires_at: (provider.expiration&.to_f if provider.respond_to?(:expiration))
        }
      end
    end
  end
end
