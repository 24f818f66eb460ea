"""Each tier through SQL: fitted on DuckDB, and scored on both engines."""

import json
import subprocess

import numpy as np
import onnxruntime
import pyarrow as pa
import pytest
from tickets import ODD_TEXTS, TOPICS, tickets

from dbautoml.scoring.blob import read_blob
from dbautoml.scoring.model import Encoded
from dbautoml.scoring.stock import run_stock

TIERS = ["ngrams", "embed", "finetune"]
NEW = tickets(60, seed=1)
ODD = pa.table({"id": range(len(ODD_TEXTS)), "body": ODD_TEXTS})


def rows_of(connection, sql, *parameters):
    return connection.execute(sql, list(parameters)).fetchall()


def blob_of(studio, tier):
    return rows_of(studio(tier), "SELECT automl_export($1)", f"{tier}@1")[0][0]


@pytest.mark.parametrize("tier", TIERS)
def test_a_tier_learns_and_is_served_after_each_lighter_one_is_tried(studio, tier):
    sql = "SELECT algorithm, max(score) FILTER (params ->> 'reader' IS NOT NULL) FROM automl.trials"
    losses = dict(rows_of(studio(tier), f"{sql} WHERE name = $1 AND version = 1 GROUP BY 1", tier))
    assert [name for name in TIERS if name in losses] == TIERS[: TIERS.index(tier) + 1]
    assert losses[tier] < 0.2
    served = read_blob(blob_of(studio, tier)).readers
    assert any(isinstance(reader, Encoded) for reader in served) == (tier != "ngrams")
    if tier == "finetune":
        assert min(losses["ngrams"], losses["embed"]) > 0.5


def test_fine_tuning_makes_few_trials_and_stops_the_worse_ones(studio):
    trials = rows_of(
        studio("finetune"),
        "SELECT params, state FROM automl.trials WHERE name = 'finetune' AND version = 1 "
        "AND algorithm = 'finetune' AND params ->> 'reader' IS NULL",
    )
    settings = [json.loads(params) for params, _ in trials]
    assert 2 <= len({(each["learning_rate"], each["batch_size"]) for each in settings}) <= 5
    assert {state for _, state in trials} == {"done", "stopped"}


@pytest.mark.parametrize("tier", TIERS)
def test_odd_texts_score_alike_on_both_engines_alone_and_in_a_batch(studio, db, load, tier):
    blob = blob_of(studio, tier)
    db.value("SELECT automl_import('m', $1)", blob)
    load(db, "odd", ODD)
    one_by_one = [
        db.value("SELECT automl_probability('m', o) FROM odd o WHERE id = $1", at)
        for at in range(len(ODD))
    ]
    db.value("SELECT automl_score('m', 'odd', 'scored')")
    assert db.column("SELECT probability FROM scored ORDER BY id") == one_by_one
    np.testing.assert_allclose(one_by_one, run_stock(blob, ODD).values.max(axis=1), atol=1e-6)
    assert one_by_one[0] == one_by_one[1] == one_by_one[2]
    predicted = db.column("SELECT prediction FROM scored ORDER BY id")
    if tier == "ngrams":  # The encoder here has seen no such texts, nor any others.
        assert predicted[3:6] + predicted[-1:] == ["billing", "login", "parcel", "login"]
    assert db.value("SELECT automl_export('m')") == blob


def test_stock_onnxruntime_needs_only_the_folded_string(studio):
    session = onnxruntime.InferenceSession(blob_of(studio, "ngrams"))
    labels, _ = session.run(None, {"body": np.array([["my courier"], ["a refund"]], object)})
    assert labels.tolist() == ["parcel", "billing"]


@pytest.mark.parametrize("tier", TIERS)
def test_an_explanation_names_the_word_that_mattered(studio, tier):
    row = "{'body': 'hello team my Password still why today'}"
    ((text,),) = rows_of(studio(tier), f"SELECT automl_explain($1, {row})", f"{tier}@1")
    answer = json.loads(text)
    assert answer["class"] == "login"
    assert answer["base"] + answer["contributions"]["body"] == pytest.approx(answer["prediction"])
    first = answer["words"]["body"][0]
    assert (first["word"], first["contribution"] > 0.2) == ("password", True)


@pytest.mark.parametrize("tier", ["ngrams", "finetune"])
def test_a_replay_gives_the_same_predictions(studio, tier):
    ((again,),) = rows_of(studio(tier), "SELECT automl_replay($1)", f"{tier}@1")
    blob = rows_of(studio(tier), "SELECT automl_export($1)", again)[0][0]
    before, after = (run_stock(each, NEW).values for each in (blob_of(studio, tier), blob))
    np.testing.assert_allclose(after, before, atol=1e-9)


def test_the_other_functions_take_text_or_say_why_not(studio):
    connection = studio("ngrams")
    changed = [text.replace("the", "le").replace("my", "mon") + " xyz qrs" for text in
               tickets(500, seed=2)["body"].to_pylist()]  # fmt: skip
    connection.register("usual", tickets(500, seed=2))
    connection.register("changed", pa.table({"body": changed}))
    drift = "SELECT drifted FROM automl_drift('ngrams@1', $1) WHERE feature = 'body'"
    assert [rows_of(connection, drift, each)[0][0] for each in ("usual", "changed")] == [
        False,
        True,
    ]
    measured = dict(
        rows_of(connection, "SELECT metric, value FROM automl_evaluate('ngrams@1', 'usual')")
    )
    assert measured["accuracy"] > 0.98
    report = rows_of(connection, "SELECT automl_report('ngrams@1')")[0][0]
    assert "N-grams" in report
    assert any(word in report.partition("Words in body")[2][:3_000] for word in TOPICS["login"])
    for call, message in [
        ("FROM automl_dependence('ngrams@1', 'body')", "free text, which has no range"),
        ("SELECT automl_to_sql('ngrams@1')", "because it reads free text"),
    ]:
        with pytest.raises(Exception, match=message):
            rows_of(connection, call)


def test_a_plan_shows_the_encoders_settings_and_is_valid_options(studio, encoder):
    connection, sql = studio("finetune"), "SELECT automl_plan('tickets', 'queue', '1 h', NULL, $1)"
    asked = {"text": "finetune", "encoder": encoder}
    plan = json.loads(rows_of(connection, sql, json.dumps(asked))[0][0])
    assert (plan["types"], plan["folds"], plan["max_tokens"]) == ({"body": "text"}, 1, 16)
    assert (plan["batch_size"], len(plan["learning_rates"]), plan["epochs"]) == (16, 2, 6)
    edited = plan | {"batch_size": 4, "learning_rates": [0.01]}
    assert json.loads(rows_of(connection, sql, json.dumps(edited))[0][0]) == edited


def test_an_encoder_is_stored_once_and_goes_with_its_last_version(db, load, encoder):
    def stored():
        return db.value("SELECT coalesce(sum(octet_length(content)), 0) FROM automl.stored_pieces")

    load(db, "tickets", tickets(300).select(["body", "queue"]))
    db.value("SELECT automl_set('encoders', $1)", encoder)
    absent = json.dumps({"text": "embed", "encoder": "/none"})
    fit = "SELECT automl_fit('tickets', 'queue', '1 h', NULL, $1)"
    db.refuses("no config.json in the folder|not among the encoders", fit, absent)
    db.fit("tickets", "queue", budget="1 h", text="embed", encoder=encoder, folds=3)
    blob, once = db.value("SELECT automl_export('tickets')"), stored()
    assert read_blob(blob).readers[-1].encoder.name == encoder
    assert once > 250_000
    with db.transaction():
        db.value("SELECT automl_import('copy', $1)", blob)
        db.value("SELECT automl_predict('copy', t) FROM tickets t LIMIT 1")
    assert stored() == once
    db.value("SELECT automl_drop('tickets')")
    assert (stored(), db.value("SELECT automl_export('copy')")) == (once, blob)
    db.value("SELECT automl_drop('copy')")
    assert stored() == 0


def test_an_encoder_survives_a_dump_and_restore(studio, pg, postgres, new_postgres_database, load):
    pg.value("SELECT automl_import('m', $1)", blob_of(studio, "embed"))
    load(pg, "new", NEW.select(["id", "body"]))
    restored = new_postgres_database()
    dump = subprocess.run([postgres.bin / "pg_dump", pg.location], capture_output=True, check=True)
    restore = [postgres.bin / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", restored.location]
    subprocess.run(restore, input=dump.stdout, stdout=subprocess.DEVNULL, check=True)
    query = "SELECT automl_probability('m', n) FROM new n ORDER BY id"
    assert restored.column(query) == pg.column(query)
    restored.value("SELECT automl_drop('m')")
    assert restored.value("SELECT count(*) FROM automl.stored_pieces") == 0
