# Two routes to an image whose entry point is floodmark. See docs/hosts.md.

# From a binary that is already built. target/image holds it as `floodmark`, with its shared
# libraries at their own paths.
FROM scratch AS local
# Docker's older builder runs this stage even on the way to `source`, when there may be no such
# folder. A pattern may match nothing, so long as something else is copied.
COPY Dockerfile target/imag[e] /
ENTRYPOINT ["/floodmark"]

FROM rust:1-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin floodmark

# From source: the default.
FROM debian:bookworm-slim AS source
COPY --from=build /src/target/release/floodmark /floodmark
ENTRYPOINT ["/floodmark"]
