# kcap's server alone, for a Postgres of your own. From the top of the source:
#   docker build -f deploy/Dockerfile -t kcap .
FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --release --locked --workspace && cp target/release/kcap /kcap

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates tzdata && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 9473 --create-home --home-dir /var/lib/kcap kcap
COPY --from=build /kcap /usr/local/bin/kcap
USER kcap
WORKDIR /var/lib/kcap
VOLUME /var/lib/kcap
EXPOSE 9473
HEALTHCHECK --start-period=10m CMD ["kcap", "local", "status"]
ENTRYPOINT ["kcap"]
CMD ["local", "serve", "--help"]
