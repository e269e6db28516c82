FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY bench bench
COPY dashboard dashboard
COPY data data
COPY prompts prompts
COPY src src
COPY tools tools
RUN cargo build --release --locked

# The build of MinIO that the tests run against. It is one static file.
FROM mambaorg/micromamba:2 AS minio
RUN micromamba install -y -n base -c conda-forge minio-server=2025.01.20.14.49.07

FROM debian:bookworm-slim AS base
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home vedette \
    && install -d -o vedette -g vedette -m 700 /var/lib/vedette /data
USER 10001:10001

FROM base AS objects
COPY --from=minio /opt/conda/bin/minio /usr/local/bin/

FROM base AS vedette
COPY --from=build /source/target/release/vedette /usr/local/bin/
ENV VEDETTE_HOME=/var/lib/vedette
EXPOSE 8474
ENTRYPOINT ["vedette"]
CMD ["serve", "--listen", "0.0.0.0:8474"]
