#!/usr/bin/env bash
# The image's steps: gives the Postgres of $PG_CONFIG the extension, with no server running.
# The one environment, made in the given folder, serves the server, the workers and Dask.
set -euo pipefail

home=${1:?Usage: build.sh FOLDER}
source=$(cd "$(dirname "$0")/.." && pwd)
pg_config=${PG_CONFIG:-pg_config}
python=${PYTHON:-/usr/bin/python3}  # the one that PL/Python is built on
umask 022

if [ ! -e "$("$pg_config" --sharedir)/extension/plpython3u.control" ]; then
    major=$("$pg_config" --version | grep -oE '[0-9]+' | head -n 1)
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        ca-certificates libgomp1 "postgresql-plpython3-$major" python3-venv
    rm -rf /var/lib/apt/lists/*
fi

if ! command -v uv >/dev/null; then
    tools=$(mktemp -d)
    trap 'rm -rf "$tools"' EXIT
    "$python" -m venv "$tools"
    "$tools/bin/pip" install --quiet --no-cache-dir uv
    export PATH="$PATH:$tools/bin"
fi

options=(--frozen --no-dev --no-editable --reinstall-package dbautoml)
for extra in ${EXTRAS:-}; do
    options+=(--extra "$extra")
done
UV_PROJECT_ENVIRONMENT=$home uv sync --project "$source" --python "$python" "${options[@]}"

"$home/bin/dbautoml" install --pg-config "$pg_config"
