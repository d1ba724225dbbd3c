# frozen_string_literal: true

# A library fits one minor version of Ruby, so every kind of install files it under that version.
library = "telekinesis/#{RUBY_VERSION[/\d+\.\d+/]}/telekinesis"

begin
  require library
rescue LoadError => e
  raise unless e.path == library

  raise LoadError, "telekinesis has no native library for Ruby #{RUBY_VERSION}. " \
                   "Install the gem from source with this Ruby or, in a checkout, run `rake compile`."
end
