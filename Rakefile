# frozen_string_literal: true

# The tasks are in rakelib/; `rake -T` lists them.
task default: %w[lint test:rust test]
