# From source, in the repository's root:
#   docker build -f cluster/Dockerfile -t bailee:local .
# From a binary built outside, with no base image:
#   cluster/make-root bailee target/release/bailee target/image
#   docker build -f cluster/Dockerfile -t bailee:local --target prebuilt target/image

# Any Debian or Ubuntu image with Rust and a C++ compiler.
ARG BUILDER=rust:1-bookworm

FROM scratch AS runtime
USER 65532:65532
ENV BAILEE_DATA_DIR=/data BAILEE_LISTEN=0.0.0.0:9092 BAILEE_API_LISTEN=0.0.0.0:9094
EXPOSE 9092 9094
HEALTHCHECK CMD ["bailee", "ready"]
ENTRYPOINT ["bailee"]
CMD ["serve"]

# Before the builder, which Docker without BuildKit would otherwise pull.
FROM runtime AS prebuilt
COPY . /
VOLUME /data

FROM ${BUILDER} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends libclang-dev
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package bailee \
    && cluster/make-root bailee target/release/bailee /image \
    && rm -rf target

FROM runtime
COPY --from=build /image /
VOLUME /data
