# A nightly run in three shards. Copy it to .github/workflows/, and set PLAN.
name: lockrattle nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: lockrattle-nightly

env:
  PLAN: plans/nightly.toml
  NIGHT: ${{ github.run_id }}

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      # In another repository, use `--git URL` instead of `--path .`.
      - run: cargo install --locked --path . --root "$RUNNER_TEMP/tool"
      - uses: actions/upload-artifact@v4
        with:
          name: lockrattle
          path: ${{ runner.temp }}/tool/bin/lockrattle

  shard:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    env:
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: lockrattle
          path: tool
      - name: Run
        env:
          SHARDS: ${{ strategy.job-total }}
        run: |
          chmod +x tool/lockrattle
          # Findings (1) and gaps (3) are for the report to judge.
          tool/lockrattle run --plan "$PLAN" --shard "$SHARD/$SHARDS" --night "$NIGHT" --out results ||
            [[ $? == [13] ]]
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: shard-${{ matrix.shard }}
          path: results
          overwrite: true

  report:
    needs: [build, shard]
    # It must also run when a shard has failed or was lost.
    if: ${{ !cancelled() && needs.build.result == 'success' }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: lockrattle
          path: tool
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: tonight
      - uses: actions/cache/restore@v4
        with:
          path: history
          key: lockrattle-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: lockrattle-history-
      - name: Report
        run: |
          chmod +x tool/lockrattle
          # An earlier attempt at this night must not excuse its findings.
          rm -f "history/$NIGHT"-*.jsonl
          tool/lockrattle report tonight --baseline history \
            --html tonight/report.html --junit tonight/junit.xml --markdown "$GITHUB_STEP_SUMMARY"
      - name: Add tonight to the history, and keep 60 days
        if: ${{ !cancelled() }}
        run: |
          mkdir -p history
          shopt -s nullglob
          for results in tonight/shard-*/results.jsonl; do
            cp "$results" "history/$NIGHT-$(basename "$(dirname "$results")").jsonl"
          done
          find history -name '*.jsonl' -mtime +60 -delete
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() }}
        with:
          path: history
          key: lockrattle-history-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: tonight
          overwrite: true
