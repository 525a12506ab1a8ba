name: tests

on:
  push:
  pull_request:
  workflow_dispatch:
    inputs:
      bench:
        description: The bench file on the lab's runner
        default: C:\lab\bench.toml
      allow_emission:
        description: The beam path is safe, and the laser may emit
        type: boolean
        default: false

permissions:
  contents: read

jobs:
  sim:
    if: github.event_name != 'workflow_dispatch'
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: python -m pip install -c constraints.txt -e .
      - run: python -m pytest -m sim --junitxml=runs/junit.xml
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: reports-${{ matrix.os }}
          path: runs

  # Only ever started by hand: no push or pull request can reach a laser.
  hardware:
    if: github.event_name == 'workflow_dispatch'
    runs-on: self-hosted
    concurrency: bench
    timeout-minutes: 240
    env:
      PYTEST_ADDOPTS: ${{ inputs.allow_emission && '--allow-emission' || '' }}
      BENCH: ${{ inputs.bench }}
    steps:
      - uses: actions/checkout@v4
      - run: python -m pip install -c constraints.txt -e ".[display,basler,micromanager,visa,vialux,dlpc900]"
      - shell: python
        run: |
          import os, sys, pytest
          sys.exit(pytest.main(["-m", "hardware", "--bench", os.environ["BENCH"], "--junitxml=runs/junit.xml"]))
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: reports-hardware
          path: runs
