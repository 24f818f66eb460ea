"""Databases for tests. `db` runs a test on both engines; `duck` and `pg` run it on one.

Each test gets a copy of one database, which has the table `customers` and two fitted models:
`churn` predicts `churned`, and `spend` predicts `monthly`.
"""

import itertools
import json
import os
import shutil
from contextlib import ExitStack, closing, contextmanager

import duckdb
import psycopg
import pytest

import dbautoml
from dbautoml.engines.postgres.throwaway import find_installation, throwaway_server
from dbautoml.errors import SetupError

CUSTOMERS = """
    CREATE TABLE customers AS
    SELECT id, tenure, monthly, plan, DATE '2024-01-01' - (id * 37 % 900) AS signed_up,
           monthly - 1.5 * tenure + id * 7919 % 41 > 35 AS churned
    FROM (
        SELECT id, id * 31 % 60 AS tenure,
               CAST(20 + id % 3 * 25 + id * 613 % 2003 / 100.0 AS double precision) AS monthly,
               CASE id % 3 WHEN 0 THEN 'basic' WHEN 1 THEN 'plus' ELSE 'premium' END AS plan
        FROM (SELECT CAST(n AS integer) AS id FROM generate_series(1, 600) AS s (n)) AS ids
    ) AS drawn
"""
QUICK = {"algorithms": ["linear"], "skip": ["tune", "stacking"], "folds": 2}
_NAMES = itertools.count()


class Database:
    """One of our own connections, with shorthands. Parameters are $1, $2 on both engines."""

    def __init__(self, engine, location, **options):
        self.engine = engine
        self.location = str(location)
        self.messages = []
        self.connection = dbautoml.connect(location, listener=self.messages.append, **options)
        self._others = ExitStack()

    def run(self, sql, *parameters):
        return self.connection.execute(sql, list(parameters) or None)

    def rows(self, sql, *parameters):
        return self.run(sql, *parameters).fetchall()

    def column(self, sql, *parameters):
        return [value for (value,) in self.rows(sql, *parameters)]

    def value(self, sql, *parameters):
        (value,) = self.column(sql, *parameters)
        return value

    def json(self, sql, *parameters):
        value = self.value(sql, *parameters)
        return json.loads(value) if isinstance(value, str) else value

    def fit(self, source, target, name=None, budget="60 s", **options):
        """A quick fit, which ends long before its budget."""
        sql = "SELECT automl_fit($1, $2, $3, $4, $5)"
        return self.value(sql, source, target, budget, name, json.dumps(QUICK | options))

    def refuses(self, pattern, sql, *parameters):
        with pytest.raises((duckdb.Error, psycopg.Error), match=pattern) as caught:
            self.rows(sql, *parameters)
        return caught.value

    @contextmanager
    def transaction(self, ending="COMMIT"):
        self.run("BEGIN")
        yield
        self.run(ending)

    def another(self):
        """A second connection to the same database."""
        other = Database(self.engine, self.location)
        self._others.callback(other.close)
        return other

    def reopened(self):
        self.connection.close()
        return self.another()

    def close(self):
        self._others.close()
        self.connection.close()


def _seed(database):
    database.run(CUSTOMERS)
    database.fit("customers", "churned", "churn", algorithms=["linear", "lightgbm"])
    database.fit("customers", "monthly", "spend")
    database.close()


@pytest.fixture(scope="session")
def postgres():
    """A server of our own, with the extension's files installed."""
    try:
        find_installation()
    except SetupError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    with throwaway_server() as server:
        yield server
        assert "terminated by signal" not in server.log.read_text()


@pytest.fixture(scope="session")
def postgres_url(postgres):
    return postgres.url()


@pytest.fixture(scope="session")
def _seeded_postgres(postgres):
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute("CREATE DATABASE seeded")
    database = Database("postgres", postgres.url("seeded"))
    database.run("CREATE EXTENSION automl")
    _seed(database)
    return "seeded"


@pytest.fixture(scope="session")
def _seeded_duckdb(tmp_path_factory):
    path = tmp_path_factory.mktemp("seeded") / "shop.duckdb"
    _seed(Database("duckdb", path))
    return path


@pytest.fixture
def duck(_seeded_duckdb, tmp_path):
    database = Database("duckdb", shutil.copy(_seeded_duckdb, tmp_path))
    yield database
    database.close()


@pytest.fixture
def new_postgres_database(postgres):
    """Makes databases from a template, and drops them after the test."""
    with psycopg.connect(postgres.url(), autocommit=True) as admin, ExitStack() as stack:

        def create(template="template0"):
            name = f"test_{next(_NAMES)}"
            admin.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
            stack.callback(admin.execute, f"DROP DATABASE {name} WITH (FORCE)")
            database = Database("postgres", postgres.url(name))
            stack.callback(database.close)
            return database

        yield create


@pytest.fixture
def pg(_seeded_postgres, new_postgres_database):
    return new_postgres_database(_seeded_postgres)


@pytest.fixture(params=["duckdb", "postgres"])
def db(request):
    return request.getfixturevalue({"duckdb": "duck", "postgres": "pg"}[request.param])


@pytest.fixture(scope="session")
def open_duckdb():
    return lambda location=":memory:": Database("duckdb", location)


@pytest.fixture
def empty_duck(open_duckdb):
    with closing(open_duckdb()) as database:
        yield database


@pytest.fixture
def empty_pg(new_postgres_database):
    database = new_postgres_database()
    database.run("CREATE EXTENSION automl")
    return database


@pytest.fixture(params=["duckdb", "postgres"])
def empty(request):
    """Like `db`, with no table and no model."""
    return request.getfixturevalue({"duckdb": "empty_duck", "postgres": "empty_pg"}[request.param])


@pytest.fixture
def new_role(pg):
    """Makes ordinary roles, which may create tables in the schema public."""

    def create(prefix="role"):
        name = f"{prefix}_{next(_NAMES)}"
        pg.run(f"CREATE ROLE {name}; GRANT CREATE ON SCHEMA public TO {name}")
        return name

    return create
