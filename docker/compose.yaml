# POSTGRES_PASSWORD=... docker compose -f docker/compose.yaml up
# Add --profile dask for a cluster. See docs/operations.md.
name: dbautoml

x-image: &image
  image: dbautoml
  pull_policy: never
  restart: unless-stopped

x-process: &process
  <<: *image
  user: postgres
  init: true
  stop_signal: SIGTERM

services:
  postgres:
    <<: *image
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Choose a password for the role postgres}
      POSTGRES_DB: ${POSTGRES_DB:-postgres}
      PGDATA: /var/lib/postgresql/data
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-5432}:5432
    networks: [default, cluster]
    shm_size: 256m
    volumes:
      - data:/var/lib/postgresql/data
      - cache:/var/cache/dbautoml
    healthcheck:
      # Over TCP, which stays closed while the database is being created.
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 60

  worker:
    <<: *process
    command: [dbautoml, worker]
    environment:
      DBAUTOML_URL: postgresql://postgres@postgres/${POSTGRES_DB:-postgres}
      PGPASSWORD: ${POSTGRES_PASSWORD:?Choose a password for the role postgres}
    networks: [default, cluster]
    volumes:
      - cache:/var/cache/dbautoml
    depends_on:
      postgres:
        condition: service_healthy

  scheduler:
    <<: *process
    profiles: [dask]
    command: [dask, scheduler, --no-dashboard]
    networks: [cluster]

  dask-worker:
    <<: *process
    profiles: [dask]
    command: [dask, worker, "tcp://scheduler:8786", --no-dashboard, --no-nanny]
    environment:
      OMP_NUM_THREADS: "1"
      OPENBLAS_NUM_THREADS: "1"
    networks: [cluster]
    depends_on: [scheduler]

networks:
  # Dask runs whatever it is sent, so this network has no way in or out.
  cluster:
    internal: true

volumes:
  data:
  cache:
