# From the top of the repository: docker build -f deploy/Dockerfile -t hexward:0.1.0 .
FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path crates/hexward-cli --root /installed

# Tenants' commands find only the programs of this image: add their toolchains here.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /var/lib/hexward --create-home hexward
COPY --from=build /installed/bin/ /usr/local/bin/
USER 10001
WORKDIR /var/lib/hexward
ENTRYPOINT ["hexward"]
