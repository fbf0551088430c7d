# The machine that .ci/run expects: Debian 12 with Rust and micromamba. .github/workflows/checks.yml builds and runs it.
ARG RUST_VERSION
FROM mambaorg/micromamba:2.9.0 AS micromamba

FROM rust:${RUST_VERSION}-bookworm
COPY --from=micromamba /bin/micromamba /usr/local/bin/micromamba
RUN rustup component add clippy rustfmt rust-src
# The checkout is mounted here. It belongs to another user, so git must be told to trust it.
WORKDIR /rowgate
RUN git config --system safe.directory /rowgate
CMD [".ci/run"]
