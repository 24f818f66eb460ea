"""Text beside other columns, honest scores, and resuming."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score
from tickets import FILLER, tickets

from dbautoml.errors import InvalidArgument
from dbautoml.scoring.stock import run_stock
from dbautoml.training.client import Trainer
from dbautoml.training.data.reading import read_table
from dbautoml.training.request import Journal

QUICK = {"algorithms": ("linear", "lightgbm"), "skip": ("tune", "stacking"), "threads": 1}
NEW = tickets(1_500, seed=1)


def fit(request, journal=None):
    with Trainer() as trainer:
        return trainer.fit(request, lambda progress: None, lambda: None, journal)


def test_text_and_numbers_together_beat_either_alone(request_for):
    def auc(*columns):
        result = fit(
            request_for(tickets(800).select([*columns, "escalated"]), "escalated", **QUICK)
        )
        return roc_auc_score(NEW["escalated"], run_stock(result.blob, NEW).values[:, 1])

    assert auc("body", "amount") > max(auc("body"), auc("amount")) + 0.05


def test_a_number_is_predicted_from_two_texts_and_a_resumed_fit_keeps_them(request_for, encoder):
    def with_title(table):
        titles = [" ".join(body.split()[:4]) for body in table["body"].to_pylist()]
        return table.select(["body", "amount", "hours"]).append_column("title", pa.array(titles))

    options, saved = QUICK | {"text": "embed", "encoder": encoder, "folds": 1}, []
    first = fit(
        request_for(with_title(tickets(600)), "hours", **options), Journal([], saved.append)
    )
    again = request_for(with_title(tickets(600)), "hours", **options)
    second = fit(again, Journal(saved, lambda entry: None))
    fitted = [
        [t for t in each.trials if t.stage == "text" and t.score is None]
        for each in (first, second)
    ]
    assert ({trial.algorithm for trial in fitted[0]}, fitted[1]) == ({"ngrams", "embed"}, [])
    for result in (first, second):
        errors = run_stock(result.blob, with_title(NEW)).values[:, 0] - NEW["hours"].to_numpy()
        assert errors.std() < 0.5


def test_text_that_says_nothing_does_not_seem_to(request_for):
    generator = np.random.default_rng(0)
    words = [f"{word}{number}" for word in FILLER for number in range(30)]
    notes = [" ".join(generator.choice(words, 8)) for _ in range(1_000)]
    table = pa.table({"note": notes, "y": generator.random(1_000) < 0.5})
    result = fit(request_for(table, "y", **QUICK))
    assert result.score.value < 0.56
    assert "no_better_than_baseline" in [each.kind for each in result.findings]


def test_a_limit_on_latency_rules_an_encoder_out(request_for, encoder):
    options = QUICK | {"text": "embed", "encoder": encoder, "max_latency_us": 15.0}
    options["algorithms"] = ("linear",)
    result = fit(request_for(tickets(200).select(["body", "queue"]), "queue", **options))
    (finding,) = [each for each in result.findings if each.kind == "text_tier"]
    assert "microseconds" in finding.message
    assert "embed" not in [each.algorithm for each in result.trials]


def test_fine_tuning_takes_no_folds(request_for):
    with pytest.raises(InvalidArgument, match='"folds" must be 1'):
        read_table(request_for(tickets(100), "queue", text="finetune", folds=5))
