# What a change must pass: the steps of .ci/run, in parallel.
name: change

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: change-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  # The checkout belongs to the runner's user, and the container's is root.
  GIT_CONFIG_COUNT: 1
  GIT_CONFIG_KEY_0: safe.directory
  GIT_CONFIG_VALUE_0: "*"

jobs:
  check:
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: lint, command: ci/lint }
          - { name: release, command: ci/test, groups: launcher, cuda: true }
          - { name: asan, command: ci/test asan }
          - { name: tsan, command: ci/test tsan }
    runs-on: ubuntu-24.04
    container:
      image: buildpack-deps:bookworm-scm # Debian 12, with git and curl
      options: --init --cap-add SYS_PTRACE # LeakSanitizer stops threads by ptrace
    timeout-minutes: 60
    env:
      XDG_CACHE_HOME: /tmp/cache
      CCACHE_MAXSIZE: 300M
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: week
        run: echo "week=$(date -u +%G-%V)" >>"$GITHUB_OUTPUT"
      - id: cache
        uses: actions/cache/restore@v5
        with:
          path: /tmp/cache
          key: build-${{ matrix.name }}-${{ steps.week.outputs.week }}
          restore-keys: build-${{ matrix.name }}-
      - if: matrix.groups
        run: ci/install ${{ matrix.groups }}
      # The other jobs build without the CUDA toolkit.
      - if: matrix.cuda
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - if: matrix.cuda
        run: ci/cuda
      - run: ci/verbatim ${{ matrix.command }}
      # The cache is saved once a week, and never for a pull request, so that it does not evict the
      # nightly's history.
      - if: github.event_name == 'push' && steps.cache.outputs.cache-hit != 'true'
        uses: actions/cache/save@v5
        with:
          path: /tmp/cache
          key: build-${{ matrix.name }}-${{ steps.week.outputs.week }}
