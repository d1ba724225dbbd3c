name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: ruby/setup-ruby@v1
        with:
          ruby-version: "4.0"
      - run: rake gem:source
      - uses: actions/upload-artifact@v5
        with:
          name: gem-source
          path: pkg/*.gem
          if-no-files-found: error

  linux:
    runs-on: ${{ matrix.os }}
    # A library needs the glibc that it was built on, or a later one. This has 2.28; Amazon Linux 2023 has 2.34.
    container: almalinux:8
    timeout-minutes: 90
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm]
    steps:
      - run: dnf install --assumeyes bzip2 clang clang-devel gcc git which
      - uses: actions/checkout@v5
      - uses: dtolnay/rust-toolchain@stable
      - uses: mamba-org/setup-micromamba@v3
      - name: Install the Rubies
        run: |
          for version in 3.1 3.2 3.3 3.4 4.0; do
            micromamba create --yes --prefix "$PWD/tmp/rubies/$version" --channel conda-forge "ruby=$version"
          done
      - run: tmp/rubies/4.0/bin/rake gem:native
      - uses: actions/upload-artifact@v5
        with:
          name: gem-${{ matrix.os }}
          path: pkg/*.gem
          if-no-files-found: error

  macos:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    strategy:
      matrix:
        os: [macos-15-intel, macos-15]
    env:
      MACOSX_DEPLOYMENT_TARGET: "11.0"
    steps:
      - uses: actions/checkout@v5
      - run: rustup update stable
      # Naming the executables keeps out the Rubies that come with the runner.
      - { uses: ruby/setup-ruby@v1, with: { ruby-version: "3.1" } }
      - run: command -v ruby >> "$RUNNER_TEMP/rubies"
      - { uses: ruby/setup-ruby@v1, with: { ruby-version: "3.2" } }
      - run: command -v ruby >> "$RUNNER_TEMP/rubies"
      - { uses: ruby/setup-ruby@v1, with: { ruby-version: "3.3" } }
      - run: command -v ruby >> "$RUNNER_TEMP/rubies"
      - { uses: ruby/setup-ruby@v1, with: { ruby-version: "3.4" } }
      - run: command -v ruby >> "$RUNNER_TEMP/rubies"
      - { uses: ruby/setup-ruby@v1, with: { ruby-version: "4.0" } }
      - run: command -v ruby >> "$RUNNER_TEMP/rubies"
      - run: RUBIES=$(cat "$RUNNER_TEMP/rubies") rake gem:native
      - uses: actions/upload-artifact@v5
        with:
          name: gem-${{ matrix.os }}
          path: pkg/*.gem
          if-no-files-found: error

  install:
    name: Install on Ruby ${{ matrix.ruby }}, ${{ matrix.os }}
    needs: [linux, macos]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
        ruby: ["3.1", "3.2", "3.3", "3.4", "4.0"]
    steps:
      - uses: actions/checkout@v5
      - uses: ruby/setup-ruby@v1
        with:
          ruby-version: ${{ matrix.ruby }}
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - run: npm ci --prefix test/emulators --ignore-scripts
      - uses: actions/download-artifact@v6
        with:
          name: gem-${{ matrix.os }}
          path: pkg
      - run: rake test:native RUBIES=ruby NATIVE_GEM="$(ls pkg/*.gem)"

  publish:
    if: github.ref_type == 'tag'
    needs: [test, source, install]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          pattern: gem-*
          merge-multiple: true
      - name: Check that the tag names the gem's version
        run: test -f "telekinesis-${GITHUB_REF_NAME#v}.gem"
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes --verify-tag ./*.gem
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
