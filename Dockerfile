# docker build -t snug .
# docker run --rm -p 127.0.0.1:8000:8000 -v snug:/var/cache/snug --memory 4g snug \
#     serve Qwen/Qwen3-0.6B --host 0.0.0.0

FROM debian:12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends make
WORKDIR /src
COPY scripts/setup scripts/
RUN scripts/setup build package
COPY . .
RUN make deb

FROM debian:12-slim
COPY --from=build /src/build/snug_*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/snug_*.deb \
    && rm -r /tmp/snug_*.deb /var/lib/apt/lists/*
RUN useradd --uid 1000 --create-home --home-dir /var/cache/snug snug
ENV XDG_CACHE_HOME=/var/cache/snug
USER 1000
VOLUME /var/cache/snug
EXPOSE 8000
ENTRYPOINT ["snug"]
CMD ["--help"]
