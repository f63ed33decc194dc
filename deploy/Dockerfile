# From the top of the repository: docker build -f deploy/Dockerfile -t hexward:0.1.0 .

# A Debian of your own, or a mirror's.
ARG BASE=debian:bookworm-slim
# An image that has the programs in /installed/bin, if they are not to be compiled here.
ARG PROGRAMS=build

FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --all-features --path crates/hexward-cli --root /installed

FROM ${PROGRAMS} AS programs

# Tenants' commands find only the programs of this image, unless sandbox.kubernetes.image names another.
FROM ${BASE} AS tools
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /var/lib/hexward --create-home hexward

FROM tools
COPY --from=programs /installed/bin/ /usr/local/bin/
USER 10001
WORKDIR /var/lib/hexward
ENTRYPOINT ["hexward"]
