# The paths that need a Docker engine. .ci/run has the other checks.
name: containers

on: [push, pull_request]

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # The reference data sets are not in the repository, so their tests must be allowed to skip.
      - run: CI=false PIPELINE_TEST_SERVER=container make test

  compose:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - run: docker compose run --rm pipeline demo
