name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  linux:
    runs-on: ubuntu-latest
    # .ci/run installs Debian's packages, as root.
    container:
      image: python:3.11-bookworm
      # The tests wait for killed processes to be gone, so something has to reap the orphans.
      options: --init
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: bash .ci/run

  macos:
    runs-on: macos-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v7
        with:
          python-version: "3.11"
      - run: brew install gettext redis
      - run: uv sync --locked --compile-bytecode
      # Without CI set, a test whose program is not installed is skipped, and listed at the end.
      - run: env -u CI uv run pytest -n auto -rsf
