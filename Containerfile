# brisk for the CPU and NVIDIA GPUs; see docs/deploy.md.
ARG BASE=debian:bookworm-slim

FROM $BASE AS build
RUN apt-get update && apt-get install -y --no-install-recommends make
WORKDIR /brisk
# The compilers get a layer of their own, which a change to the source leaves alone.
COPY scripts/packages scripts/
RUN scripts/packages install build package
COPY . .
RUN make package

FROM $BASE
COPY --from=build /brisk/build/brisk_*.deb /tmp/
RUN apt-get update \
    && apt-get install -y --no-install-recommends /tmp/brisk_*.deb curl tini \
    && rm -rf /tmp/brisk_*.deb /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /models brisk \
    && install -d -o brisk -g brisk /models
USER 10001:10001
ENV HF_HOME=/models LLAMA_ARG_HOST=0.0.0.0
VOLUME /models
WORKDIR /models
EXPOSE 8080
HEALTHCHECK --start-period=30m CMD ["curl", "-fsS", "http://127.0.0.1:8080/health"]
# Process 1 is spared signals that it does not catch, so without tini a download could not be stopped.
ENTRYPOINT ["tini", "--", "brisk"]
CMD ["--help"]
