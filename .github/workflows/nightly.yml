# Runs ci/nightly, with a job for each shard of each leg. docs/reference/nightly.md describes it.
name: nightly

on:
  schedule:
    - cron: "23 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

# Each night starts from the history that the one before it saved.
concurrency:
  group: nightly-${{ github.ref }}

env:
  RUN: nightly-${{ github.run_number }}
  # The checkout belongs to the runner's user, and the container's is root.
  GIT_CONFIG_COUNT: 1
  GIT_CONFIG_KEY_0: safe.directory
  GIT_CONFIG_VALUE_0: "*"

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: plan
        run: matrix=$(ci/nightly --plan) && echo "matrix=$matrix" >>"$GITHUB_OUTPUT"

  leg:
    name: ${{ matrix.leg }} ${{ matrix.shard }}/${{ matrix.shards }}
    needs: plan
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ubuntu-24.04
    container:
      image: buildpack-deps:bookworm-scm # Debian 12, with git and curl
      # LeakSanitizer stops threads by ptrace, and a new root needs mounts.
      options: --init ${{ matrix.leg == 'fresh' && '--privileged' || '--cap-add SYS_PTRACE' }}
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # The saved state holds the seeds of open failures, which are run again.
      - uses: actions/cache/restore@v5
        with:
          path: out/nightly-state
          key: history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: history-
      # The conclude job gives the verdict, since only it can tell a known failure from a new one.
      - run: ci/verbatim ci/nightly --run "$RUN" --time 30m --shard "$SHARD" "$LEG"
        continue-on-error: true
        env:
          LEG: ${{ matrix.leg }}
          SHARD: ${{ matrix.shard }}/${{ matrix.shards }}
      - if: always()
        uses: actions/upload-artifact@v6
        with:
          name: leg-${{ matrix.leg }}-${{ matrix.shard }}
          path: out/nightly
          overwrite: true
          retention-days: 7

  conclude:
    needs: leg
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    container: buildpack-deps:bookworm-scm
    timeout-minutes: 30
    outputs:
      triaged: ${{ steps.triaged.outcome == 'success' }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/cache/restore@v5
        with:
          path: out/nightly-state
          key: history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: history-
      - uses: actions/download-artifact@v7
        with:
          pattern: leg-*
          merge-multiple: true
          path: out/nightly
      - run: ci/verbatim ci/nightly --run "$RUN" --conclude
      - if: ${{ !cancelled() && hashFiles('out/nightly/summary.md') != '' }}
        run: cat out/nightly/summary.md >>"$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: report
          path: |
            out/nightly
            !out/nightly/legs/*/*/moonquake
            !out/nightly/legs/*/*/results/campaign*
          overwrite: true
      - id: triaged
        if: ${{ !cancelled() && hashFiles('out/nightly/failures.json') != '' }}
        uses: actions/cache/save@v5
        with:
          path: out/nightly-state
          key: history-${{ github.run_id }}-${{ github.run_attempt }}

  # This is the only job with write permission, and it runs nothing that was built.
  issues:
    needs: conclude
    if: ${{ !cancelled() && needs.conclude.outputs.triaged == 'true' && github.ref == 'refs/heads/main' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
      issues: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          name: report
          path: out/nightly
      - run: ci/verbatim ci/issues out/nightly/failures.json
        env:
          GITHUB_TOKEN: ${{ github.token }}
