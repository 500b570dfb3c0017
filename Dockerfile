# docker build -t nodegate:0.1.0 .                               starts as /manager
# docker build -t nodegate-reporter:0.1.0 --target reporter .    starts as /reporter
#
# Both hold /nodegate, /manager and /reporter. The two stages must share a Debian release, for its C library.
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin nodegate \
    && install -D --strip target/release/nodegate /image/nodegate \
    && ln -s nodegate /image/manager \
    && ln -s nodegate /image/reporter

FROM gcr.io/distroless/cc-debian12:nonroot AS base
# Copying the folder keeps the links as links.
COPY --from=build /image/ /
WORKDIR /
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532

# Upstream's reporter manifests name no command.
FROM base AS reporter
ENTRYPOINT ["/reporter"]

FROM base AS manager
ENTRYPOINT ["/manager"]
