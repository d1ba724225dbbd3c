AllCops:
  TargetRubyVersion: 3.1
  NewCops: enable
  SuggestExtensions: false
  Exclude:
    - "{pkg,target,tmp,vendor}/**/*"
    - "**/node_modules/**/*"

Layout/LineLength:
  Max: 120

Metrics/AbcSize:
  Max: 30
  Exclude: ["test/**/*_test.rb"] # Each assertion counts as a branch.

Metrics/BlockLength:
  CountAsOne: [array, hash, heredoc]
  AllowedMethods: [namespace]

Metrics/ClassLength:
  Max: 250

Metrics/CyclomaticComplexity:
  Max: 10

Metrics/MethodLength:
  Max: 25
  CountAsOne: [array, hash, heredoc]

Metrics/ModuleLength:
  Max: 250

Metrics/ParameterLists:
  CountKeywordArgs: false

Metrics/PerceivedComplexity:
  Max: 10

Style/Documentation:
  Exclude: ["test/**/*_test.rb"]

Style/StringLiterals:
  EnforcedStyle: double_quotes

Style/StringLiteralsInInterpolation:
  EnforcedStyle: double_quotes
