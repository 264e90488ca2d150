# From the repository's root: docker build -f entrypoints/deploy/Dockerfile -t forebay .
FROM python:3.11-slim-bookworm

COPY pyproject.toml README.md LICENSE /src/
COPY domain /src/domain
COPY ports /src/ports
COPY adapters /src/adapters
COPY entrypoints /src/entrypoints
ARG EXTRAS=postgres
RUN pip install --no-cache-dir "/src[${EXTRAS}]" \
    && useradd --create-home --uid 10001 forebay \
    && install -d -o forebay -m 0700 /var/lib/forebay /srv/forebay

USER forebay
ENV FOREBAY_HOME=/var/lib/forebay
EXPOSE 8000
ENTRYPOINT ["forebay"]
CMD ["serve", "--http", "--host", "0.0.0.0", "--port", "8000", "--workers", "4"]
