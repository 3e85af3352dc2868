# From the repository's root: docker build -f docker/Dockerfile -t instep .
ARG RUST_IMAGE=rust:1.95.0-slim-bookworm
ARG DEBIAN_IMAGE=debian:12.11-slim

FROM $RUST_IMAGE AS build
# What the `vdf` feature needs. Its libraries, GMP and libstdc++, are part of every Debian system.
RUN set -- cmake g++ libclang-dev libgmp-dev make; \
    dpkg -s "$@" >/dev/null 2>&1 || { apt-get update && apt-get install -y --no-install-recommends "$@"; }
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY benches benches
COPY tests tests
COPY src src
ARG CARGO_PROFILE=release
RUN cargo install --locked --features vdf --profile "$CARGO_PROFILE" --path . --target-dir /tmp/target --root /out \
    && rm -r /tmp/target

FROM $DEBIAN_IMAGE AS engine
RUN useradd --uid 10001 --home-dir /var/lib/instep instep && install -d -m 700 -o instep -g instep /var/lib/instep
COPY docker/instep.toml /etc/instep/
COPY docker/healthcheck /usr/local/bin/
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/instep /usr/local/bin/
ENV INSTEP_CONFIG=/etc/instep/instep.toml
USER 10001:10001
VOLUME /var/lib/instep
EXPOSE 1120 9120
HEALTHCHECK --interval=10s --timeout=5s --start-period=1m CMD ["healthcheck"]
ENTRYPOINT ["instep"]
CMD ["run"]

# A member of a test network, which writes its own configuration.
FROM engine AS member
USER root
RUN install -d -o instep -g instep /keys /var/lib/unseenet
COPY docker/member/common.sh docker/member/engine /usr/local/lib/member/
ENV INSTEP_CONFIG=/var/lib/instep/instep.toml
USER 10001:10001
ENTRYPOINT ["/usr/local/lib/member/engine"]

# The last stage is the default.
FROM engine
