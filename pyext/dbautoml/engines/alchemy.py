"""SQLAlchemy engines whose connections are our clients'."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy
from sqlalchemy.dialects import registry

from dbautoml import messages
from dbautoml.errors import InvalidArgument


def create_engine(url: str | sqlalchemy.URL, options: Mapping[str, Any]) -> sqlalchemy.Engine:
    if isinstance(url, str) and "://" not in url:
        url = sqlalchemy.URL.create("duckdb", database=url)
    url = sqlalchemy.make_url(url)
    if url.get_backend_name() == "duckdb":
        registry.register("duckdb.dbautoml", "dbautoml.engines.duckdb.dialect", "DuckDBDialect")
        return sqlalchemy.create_engine(url.set(drivername="duckdb+dbautoml"), **options)
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise InvalidArgument(f'dbautoml runs on DuckDB and Postgres, not on "{url.drivername}"')
    engine = sqlalchemy.create_engine(url.set(drivername="postgresql+psycopg"), **options)
    sqlalchemy.event.listen(engine, "connect", _adopt)
    return engine


def _adopt(connection: Any, record: object) -> None:
    from dbautoml.engines.postgres.client import adopt

    adopt(connection, messages.log)
