# Valid by GitHub's schema, but not yet run on GitHub. It runs as an ordinary user, so the tests that
# need root or Debian's packages skip; .ci/run is the run with no skips.
name: Lint and test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # Some tests run the code of an earlier release.
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: make lint
      - run: make test
