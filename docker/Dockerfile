# docker build -f docker/Dockerfile -t neutrond .
# The image never holds NXP's SDK. Dockerfile.sdk adds your own copy.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
COPY scripts/setup scripts/
COPY scripts/lib/common.sh scripts/lib/
RUN scripts/setup build package
COPY . .
RUN cmake --preset release -DNEUTROND_TESTS=OFF && scripts/package deb

FROM ${BASE}
RUN --mount=type=bind,from=build,source=/src/dist,target=/packages \
    apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends openssl tini /packages/neutrond_*.deb \
    && apt-get clean && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 65532 neutrond \
    && useradd --uid 65532 --gid 65532 --no-log-init --home-dir /var/cache/neutrond --shell /usr/sbin/nologin neutrond \
    && install -d -o neutrond -g neutrond /var/cache/neutrond
COPY docker/healthcheck /usr/local/bin/neutrond-healthcheck

LABEL org.opencontainers.image.title=neutrond org.opencontainers.image.licenses=Apache-2.0
# The daemon refuses to start at this address until it has tokens, client certificates or --insecure.
ENV NEUTROND_LISTEN=0.0.0.0:50051 NEUTROND_HTTP=0.0.0.0:9464 NEUTROND_CACHE_DIR=/var/cache/neutrond
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
VOLUME /var/cache/neutrond
EXPOSE 50051 9464
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["neutrond-healthcheck"]
# tini reaps the processes that a killed converter leaves.
ENTRYPOINT ["tini", "--"]
CMD ["neutrond"]
