name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
      - run: cargo build --release --locked
      - uses: actions/upload-artifact@v7
        with:
          name: floodmark
          path: target/release/floodmark

  shard:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 75
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          name: floodmark
      # The merge decides between red and green. The run's id gives every shard the same seed.
      - name: Run the shard
        continue-on-error: true
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        run: |
          chmod +x floodmark
          ./floodmark nightly campaigns/nightly.toml --shard "$SHARD" --seed "$GITHUB_RUN_ID" --out shard
      - uses: actions/upload-artifact@v7
        if: ${{ always() }}
        with:
          name: shard-${{ matrix.shard }}
          path: shard

  merge:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/download-artifact@v8
        with:
          path: artifacts
      # The last night's summary carries the trend. `merge` finds it beside its own folder.
      - uses: actions/cache/restore@v6
        with:
          path: nights/last
          key: nightly-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: nightly-
      - name: Merge the shards
        run: |
          chmod +x artifacts/floodmark/floodmark
          artifacts/floodmark/floodmark merge artifacts/shard-* --out nights/tonight
      - name: Publish the summary
        if: ${{ !cancelled() }}
        run: |
          cat nights/tonight/summary.md >> "$GITHUB_STEP_SUMMARY"
          mkdir -p nights/last
          cp nights/tonight/summary.json nights/last/
      - uses: actions/cache/save@v6
        if: ${{ !cancelled() }}
        with:
          path: nights/last
          key: nightly-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: night
          path: nights/tonight
