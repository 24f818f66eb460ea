# From the repository's root: docker build -f docker/Dockerfile -t dbautoml .
ARG BASE=postgres:17-bookworm
FROM ${BASE}

# Any of cluster, text and finetune.
ARG EXTRAS="cluster text"
RUN --mount=type=bind,target=/source \
    EXTRAS="$EXTRAS" UV_NO_CACHE=1 /source/docker/build.sh /opt/dbautoml \
    && ln -s /opt/dbautoml/bin/dbautoml /opt/dbautoml/bin/dask /usr/local/bin/

COPY docker/init.sql /docker-entrypoint-initdb.d/10-automl.sql

# Downloaded encoders, and the scorer as compiled for the processor that runs the container.
ENV XDG_CACHE_HOME=/var/cache/dbautoml
RUN install -d -o postgres -g postgres "$XDG_CACHE_HOME"
