# The variable TEST_DATA_REPOSITORY must name a repository with the published test data, as
# docs/contributing.md describes it.
name: Checks
on: [push, pull_request]
permissions:
  contents: read
jobs:
  checks:
    runs-on: ubuntu-latest
    container: nvidia/cuda:13.0.0-devel-ubuntu24.04
    timeout-minutes: 60
    steps:
      - run: apt-get update -qq && apt-get install -qq bzip2 git
      - uses: actions/checkout@v5
        with:
          path: tensorkem
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.TEST_DATA_REPOSITORY }}
          path: shared
      - uses: mamba-org/setup-micromamba@v2
      - run: tensorkem/.ci/run
