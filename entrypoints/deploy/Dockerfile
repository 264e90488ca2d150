# From the repository's root: docker build -f entrypoints/deploy/Dockerfile -t forebay .

# This stage has a compiler, which epanet-plus needs on arm64: it has no wheel there.
FROM python:3.11-bookworm AS build
COPY pyproject.toml README.md LICENSE /src/
COPY domain /src/domain
COPY ports /src/ports
COPY adapters /src/adapters
COPY entrypoints /src/entrypoints
ARG EXTRAS=postgres
RUN python -m venv /opt/forebay && /opt/forebay/bin/pip install --no-cache-dir "/src[${EXTRAS}]"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/forebay /opt/forebay
ENV PATH=/opt/forebay/bin:$PATH
# The compiled epanet-plus links to OpenMP.
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 forebay \
    && install -d -o forebay -m 0700 /var/lib/forebay /srv/forebay

USER forebay
ENV FOREBAY_HOME=/var/lib/forebay
EXPOSE 8000
ENTRYPOINT ["forebay"]
CMD ["serve", "--http", "--host", "0.0.0.0", "--port", "8000", "--workers", "4"]
