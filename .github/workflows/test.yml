name: test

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
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - if: runner.os == 'Windows'
        run: choco install make --no-progress
      - run: python -m pip install uv
      - run: npm install --global @modelcontextprotocol/inspector@2.12
      - if: runner.os == 'Linux'
        run: make wheels
      - run: make test
