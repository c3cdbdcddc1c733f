# From the top of the checkout:
#
#   docker build -f deploy/Dockerfile -t pixeltrack:0.2.0 .
#   docker build -f deploy/Dockerfile -t pixeltrack:0.2.0-cuda --build-arg BACKEND=cuda .
ARG BACKEND=cpu

FROM debian:12-slim AS tools-cpu
SHELL ["/bin/bash", "-euo", "pipefail", "-c"]
WORKDIR /source
COPY scripts/common.sh scripts/
RUN source scripts/common.sh && install_build_packages

# Only the build needs the toolkit: the module holds CUDA's runtime, and the driver comes from the host.
FROM tools-cpu AS tools-cuda
COPY --from=nvidia/cuda:13.0.0-devel-ubuntu24.04 /usr/local/cuda-13.0 /usr/local/cuda
ENV PATH=/usr/local/cuda/bin:$PATH

FROM tools-${BACKEND} AS build
ARG BACKEND
COPY . .
RUN source scripts/common.sh \
 && configure build -DPIXELTRACK_TESTS=OFF -DPIXELTRACK_BACKENDS="$BACKEND" \
 && build build \
 && cmake --install build --prefix /installed --strip

FROM debian:12-slim
# Health checks use sh and curl.
RUN apt-get update \
 && apt-get install -y --no-install-recommends curl \
      libcivetweb1 libcsv3 libgrpc++1.51 libhwy1 libisal2 libnettle8 libprometheus-cpp-core1.0 libspdlog1.10 \
      libtbb12 libtomlplusplus3 \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin pixeltrack \
 && install -d -o pixeltrack -g pixeltrack /conditions
COPY --from=build /installed /usr/local
USER 10001:10001
# A library that is missing above fails the build here.
RUN for program in /usr/local/bin/pixeltrack-*; do "$program" --version || exit; done
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
EXPOSE 50051 9464 9465
ENTRYPOINT ["pixeltrack-server"]
CMD ["--help"]
