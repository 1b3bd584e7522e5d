name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    # A binary from here runs on glibc 2.36 and later.
    container: rust:1-bookworm
    env:
      OPENSSL_STATIC: "1"
    steps:
      - uses: actions/checkout@v7
      - run: cargo build --release --locked --features kafka,nats
      - name: Try the binary
        run: |
          target/release/floodmark compare --scenario double-failover --out tried
          target/release/floodmark list settings --target kafka
          target/release/floodmark list settings --target nats
      - name: Pack it
        run: |
          name=floodmark-$(rustc --print host-tuple)
          mkdir "$name" dist
          cp -R target/release/floodmark README.md LICENSE-* docs examples "$name"
          tar -czf "dist/$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: dist

  publish:
    needs: build
    if: ${{ github.ref_type == 'tag' }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - name: Publish the archives
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./*.tar.gz SHA256SUMS
