# From the project's root: docker build -f examples/Dockerfile -t tailfold:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --root /out && mkdir /out/state

# It has root certificates, time zones and no shell. It runs with --read-only.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out/bin/tailfold /usr/local/bin/tailfold
COPY --from=build --chown=65532:65532 /out/state /var/lib/tailfold
ENV STATE_DIRECTORY=/var/lib/tailfold
VOLUME /var/lib/tailfold
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/tailfold"]
