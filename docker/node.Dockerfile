# The real Unseenet server, as a member of a test network. It never runs Tor.
ARG PYTHON_IMAGE=python:3.11.13-slim-bookworm

FROM $PYTHON_IMAGE
ARG UNSEENET_VERSION=0.5.0
# The user is that of the engine's image, which reads this node's key.
RUN pip install --no-cache-dir "unseenet==$UNSEENET_VERSION" \
    && useradd --uid 10001 --home-dir /var/lib/unseenet unseenet \
    && install -d -o unseenet -g unseenet /var/lib/unseenet /keys
COPY docker/member/common.sh docker/member/node /usr/local/lib/member/
USER 10001:10001
HEALTHCHECK --interval=10s --start-period=1m CMD ["bash", "-c", ": </dev/tcp/127.0.0.1/1119"]
ENTRYPOINT ["/usr/local/lib/member/node"]
