# An image with the `wasmill` binary. Mount a manifest and its components, or copy them in with a later stage.
FROM rust:1.95-trixie AS build
RUN apt-get update && apt-get install -y --no-install-recommends libclang-dev && rm -rf /var/lib/apt/lists/*
COPY . /src
# RocksDB is built from source, so that the binary needs only the libraries installed below.
RUN cargo install --locked --path /src/host/wasmill --root /usr/local

FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libssl3t64 libstdc++6 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/wasmill wasmill
COPY --from=build /usr/local/bin/wasmill /usr/local/bin/wasmill
USER 10001
WORKDIR /var/lib/wasmill
ENV WASMILL_CACHE=/var/lib/wasmill/cache
ENTRYPOINT ["wasmill"]
