# backtrail on Debian 12. Docker's default profile refuses namespaces, so record with --no-container:
#
#   docker build -t backtrail .
#   docker run --rm backtrail demo

FROM debian:12 AS build
COPY . /source
RUN /source/scripts/package

FROM debian:12-slim
COPY --from=build /source/build/backtrail_*.deb /tmp/
RUN apt-get update && apt-get install --yes /tmp/backtrail_*.deb && rm -r /tmp/backtrail_*.deb /var/lib/apt/lists/*
RUN useradd --create-home agent && install -d -o agent -g agent /workspace
USER agent
WORKDIR /workspace
ENTRYPOINT ["backtrail"]
