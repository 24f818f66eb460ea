"""Each tier is fitted once, on DuckDB, and tests import its blob into either engine."""

import json
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pytest

import dbautoml
from dbautoml.options import FitOptions
from dbautoml.training.request import FitRequest

sys.path.insert(0, str(Path(__file__).parent))

from tickets import needs, tickets, write_encoder

QUICK = {"algorithms": ["linear"], "skip": ["tune", "stacking", "features"], "threads": 1}
_TYPES = {"int64": "integer", "string": "text", "double": "float8", "bool": "boolean"}


@pytest.fixture(scope="session")
def encoder():
    """A folder that the Postgres server's user can read too."""
    with tempfile.TemporaryDirectory() as name:
        write_encoder(Path(name))
        for path in (Path(name), *Path(name).iterdir()):
            path.chmod(0o755)
        yield name


@pytest.fixture(scope="session")
def load():
    def create(database, name, table):
        kinds = [_TYPES.get(str(field.type), "text[]") for field in table.schema]
        columns = ", ".join(
            f"{n} {kind}" for n, kind in zip(table.column_names, kinds, strict=True)
        )
        database.run(f"CREATE TABLE {name} ({columns})")
        values = ", ".join(f"${at + 1}" for at in range(table.num_columns))
        rows = [list(row.values()) for row in table.to_pylist()]
        if database.engine == "postgres":
            database.connection.executemany(f"INSERT INTO {name} VALUES ({values})", rows)
        else:
            database.connection.register("arrow_rows", table)
            database.run(f"INSERT INTO {name} FROM arrow_rows")

    return create


@pytest.fixture(scope="session")
def studio(encoder):
    """A connection, and a function that fits a tier's model of `queue` when first asked."""
    with dbautoml.connect() as connection:
        connection.register("arrow_rows", tickets(600).select(["id", "body", "queue"]))
        connection.execute("CREATE TABLE tickets AS FROM arrow_rows")
        # Two words together decide here, which only a fine-tuned encoder can learn.
        connection.execute(
            "CREATE TABLE rerouted AS SELECT * REPLACE (CASE WHEN body SIMILAR TO "
            "'.*(urgent|immediately).*' THEN MAP {'billing': 'login', 'login': 'parcel', "
            "'parcel': 'billing'}[queue] ELSE queue END AS queue) FROM tickets"
        )
        fitted = set()

        def model(tier):
            options = QUICK | {"text": tier} | ({} if tier == "ngrams" else {"encoder": encoder})
            if tier == "finetune":
                needs("torch")
                options |= {"epochs": 20, "batch_size": 16, "learning_rates": [3e-3, 1e-5]}
            if tier not in fitted:
                source = "rerouted" if tier == "finetune" else "tickets"
                fit = "SELECT automl_fit($1, 'queue', '1 h', $2, $3)"
                connection.execute(fit, [source, tier, json.dumps(options)]).fetchall()
                fitted.add(tier)
            return connection

        yield model


@pytest.fixture(scope="session")
def request_for():
    """A fit's request with no database. A list target is sent as JSON, as the engines send it."""

    def make(table, target, seconds=3_600.0, **options):
        is_list, now = pa.types.is_list(table[target].type), time.monotonic()
        if is_list:
            spelled = [
                None if row is None else json.dumps(row) for row in table[target].to_pylist()
            ]
            table = table.drop_columns(target).append_column(target, pa.array(spelled, pa.string()))
        labels, kind = table[target].cast(pa.string()), "text[]" * is_list
        options = FitOptions(**options)
        return FitRequest(table, target, labels, kind, len(table), options, now, now + seconds)

    return make
