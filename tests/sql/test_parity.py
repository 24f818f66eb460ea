"""One model gives one answer: stock onnxruntime, the compiled scorer, DuckDB and Postgres."""

import numpy as np
import onnxruntime
import pytest

from dbautoml.manifest import NULL_TEXT
from dbautoml.scoring.scorer import Scorer

ODD_ROWS = """
    INSERT INTO customers (id, tenure, monthly, plan, signed_up) VALUES
        (601, NULL, NULL, NULL, NULL), (602, -5, 1e9, 'unseen', DATE '1900-01-01'),
        (603, 7, 0.1, 'None', NULL)
"""


def stock_outputs(blob, table):
    """With nothing of ours but the manifest's conventions."""
    session = onnxruntime.InferenceSession(blob)
    feed = {}
    for wanted in session.get_inputs():
        values = table[wanted.name].to_pylist()
        if wanted.name == "plan":
            tensor = np.array([NULL_TEXT if v is None else v for v in values], object)
        elif wanted.name == "signed_up":
            days = np.array(values, "datetime64[D]")
            tensor = np.where(np.isnat(days), np.nan, days.astype(float) * 86_400)
        else:
            tensor = np.array(values, float)
        feed[wanted.name] = tensor.reshape(-1, 1)
    return session.run(None, feed)


@pytest.mark.parametrize("model", ["churn", "spend"])
@pytest.mark.parametrize("home", ["duckdb", "postgres"])
def test_every_path_agrees(duck, pg, home, model):
    blob = (duck if home == "duckdb" else pg).value("SELECT automl_export($1)", model)
    for db in (duck, pg):
        db.run(ODD_ROWS)
    table = duck.connection.sql("FROM customers ORDER BY id").to_arrow_table()
    stock = stock_outputs(blob, table)[-1].reshape(len(table), -1)[:, -1]
    np.testing.assert_allclose(Scorer(blob).score(table).values[:, -1], stock, 1e-6, 1e-9)

    column = "probability" if model == "churn" else "prediction"
    call = "automl_predict_proba" if model == "churn" else "automl_predict"
    for db in (duck, pg):
        db.value("SELECT automl_import('copy', $1)", blob)
        db.value("SELECT automl_score('copy', 'customers', 'scored')")
        db.value("SELECT automl_create_view('copy', 'customers', 'live')")
        for query in (
            f"{call}('copy', *) FROM customers",
            f"{column} FROM scored",
            f"{column} FROM live",
        ):
            np.testing.assert_allclose(db.column(f"SELECT {query} ORDER BY id"), stock, 1e-6, 1e-9)
