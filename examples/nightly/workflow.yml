# Tests your Kafka cluster's settings every night, in the simulation. It needs no privileges.
# Copy this file to .github/workflows/ in your repository, and campaign.toml to wherever you like. Then fill in `env`.
name: kafka-nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  # Where to get floodmark: the URL of its git repository, and a commit.
  FLOODMARK_GIT: ${{ vars.FLOODMARK_GIT }}
  FLOODMARK_REV: ${{ vars.FLOODMARK_REV }}
  # Your cluster's file, the release that it names, and the rows of the audit whose losses you accept.
  # The example cluster fails the audit, until it is given a minimum ISR of 2.
  CLUSTER: examples/cluster/compose.yml
  KAFKA: "4.4.0"
  ACCEPT: all-power-loss
  CAMPAIGN: examples/nightly/campaign.toml
  FLOODMARK_CACHE: ${{ github.workspace }}/.floodmark/cache

jobs:
  audit:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - &java
        uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "25"
      - uses: actions/cache/restore@v6
        id: cache
        with: &cache
          path: .floodmark
          key: floodmark-${{ env.FLOODMARK_REV }}-kafka-${{ env.KAFKA }}
      - name: Install floodmark and Kafka
        if: steps.cache.outputs.cache-hit != 'true'
        run: |
          cargo install --locked --root .floodmark --git "$FLOODMARK_GIT" --rev "$FLOODMARK_REV" --features kafka floodmark
          .floodmark/bin/floodmark setup kafka "$KAFKA"
      - uses: actions/cache/save@v6
        if: steps.cache.outputs.cache-hit != 'true'
        with: *cache
      - name: Audit the cluster
        run: .floodmark/bin/floodmark audit "$CLUSTER" --accept "$ACCEPT" --out audit
      - name: Publish the audit
        if: ${{ !cancelled() }}
        run: cat audit/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: audit
          path: audit

  shard:
    needs: audit
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v7
      - *java
      - uses: actions/cache/restore@v6
        with: *cache
      # The merge decides between red and green. The run's id gives every shard the same seed.
      - name: Run the shard
        continue-on-error: true
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        run: .floodmark/bin/floodmark nightly "$CAMPAIGN" --shard "$SHARD" --seed "$GITHUB_RUN_ID" --out shard
      - uses: actions/upload-artifact@v7
        if: ${{ always() }}
        with:
          name: shard-${{ matrix.shard }}
          path: shard

  merge:
    needs: shard
    if: ${{ !cancelled() && needs.shard.result != 'skipped' }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/cache/restore@v6
        with: *cache
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: shards
      - name: Merge the shards
        run: .floodmark/bin/floodmark merge shards/shard-* --out night
      - name: Publish the summary
        if: ${{ !cancelled() }}
        run: cat night/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: night
          path: night
