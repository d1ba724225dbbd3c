name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  debian:
    name: Linters and all tests, from a bare Debian
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - uses: Swatinem/rust-cache@v2
      - run: script/test
      - run: rake test:install

  rubies:
    name: Ruby ${{ matrix.ruby }} on ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04]
        ruby: ["3.2", "3.3", "3.4", "4.0"]
        include:
          - { os: ubuntu-24.04-arm, ruby: "4.0" }
          - { os: macos-15, ruby: "4.0" }
    steps:
      - uses: actions/checkout@v5
      - uses: ruby/setup-ruby@v1
        with:
          ruby-version: ${{ matrix.ruby }}
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - run: rustup update stable
      - uses: Swatinem/rust-cache@v2
      - run: script/setup emulators
      - run: gem install --no-document puma
      - run: rake test
