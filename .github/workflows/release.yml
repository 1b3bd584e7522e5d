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
      # With these, openssl-sys links this folder's archives. It ignores OPENSSL_STATIC for a library
      # that pkg-config finds under /usr.
      OPENSSL_STATIC: "1"
      OPENSSL_INCLUDE_DIR: /usr/include
      OPENSSL_LIB_DIR: /opt/openssl-static
    steps:
      - uses: actions/checkout@v7
      - name: Gather OpenSSL's archives
        run: |
          mkdir "$OPENSSL_LIB_DIR"
          cp /usr/lib/*/libssl.a /usr/lib/*/libcrypto.a "$OPENSSL_LIB_DIR"
      - run: cargo build --release --locked --features kafka,nats
      - name: Try the binary
        run: |
          if ldd target/release/floodmark | grep -E 'libssl|libcrypto'; then exit 1; fi
          target/release/floodmark compare --scenario double-failover --out tried
          target/release/floodmark list settings --target kafka
          target/release/floodmark list settings --target nats
      - name: Pack it
        run: |
          name=floodmark-$(rustc --print host-tuple)
          mkdir "$name" dist
          cp -R target/release/floodmark README.md CHANGELOG.md LICENSE-* docs examples "$name"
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
