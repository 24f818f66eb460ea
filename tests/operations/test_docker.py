"""The image's steps, run for real outside a container, and the compose file's promises."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest
import yaml

from dbautoml.engines.postgres.server import Server, interpreter
from dbautoml.engines.postgres.throwaway import throwaway_server

DOCKER = Path(__file__).parents[2] / "docker"
SERVICES = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]


def test_compose_has_no_default_password_and_opens_ports_on_loopback_only():
    passwords = [
        value
        for service in SERVICES.values()
        for name, value in service.get("environment", {}).items()
        if "PASSWORD" in name
    ]
    assert len(passwords) == 2
    assert all(value.startswith("${POSTGRES_PASSWORD:?") for value in passwords)
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)


@pytest.mark.usefixtures("postgres")
@pytest.mark.skipif(not shutil.which("uv"), reason="It takes its libraries from uv's cache")
def test_the_images_steps_give_a_server_and_a_worker_that_fit():
    with tempfile.TemporaryDirectory() as folder, throwaway_server(with_extension=False) as server:
        os.chmod(folder, 0o755)
        home = Path(folder, "dbautoml")
        with Server(server.url()).connect() as connection:
            python, _ = interpreter(connection)
        outside = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        settings = {"PG_CONFIG": server.mirror.bin / "pg_config", "PYTHON": python}
        settings |= {"EXTRAS": "cluster text", "UV_COMPILE_BYTECODE": "0"}
        subprocess.run([DOCKER / "build.sh", home], env=outside | settings, check=True)
        assert (home / "bin" / SERVICES["scheduler"]["command"][0]).exists()

        with psycopg.connect(server.url(), autocommit=True) as database:
            database.execute((DOCKER / "init.sql").read_text())
            database.execute(
                "CREATE TABLE t AS SELECT n % 9 AS x, n % 9 > 4 AS y FROM generate_series(1, 99) n;"
                "SELECT automl_fit_async('t', 'y', '10 min', "
                """options => '{"algorithms": "linear", "skip": ["tune", "stacking"]}')"""
            )
            program, *arguments = SERVICES["worker"]["command"]
            worker = [home / "bin" / program, *arguments, "--once"]
            settings = outside | {"DBAUTOML_URL": server.url()}
            subprocess.run(worker, env=settings, start_new_session=True, check=True)
            right = "SELECT count(*) FROM t WHERE automl_predict('t', t) = y"
            assert database.execute(right).fetchone() == (99,)

        # How a container is upgraded: its own environment is kept as it is.
        again = [home / "bin" / "dbautoml", "install", server.url()]
        said = subprocess.run(again, env=outside, capture_output=True, text=True, check=True).stderr
        assert "Installed automl" in said and "libraries" not in said
