"""Accuracy of a text tier, beside TF-IDF and logistic regression on the same split.

    python benchmarks/text_accuracy.py DATA --tier embed --budget "5 min" sst2 sst5 goemotions

DATA holds NAME/train.parquet and NAME/test.parquet, each with the columns `text` and `label`.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer

import dbautoml


def score(actual: list, predicted: list) -> float:
    """Accuracy; or, for sets of labels, the mean Jaccard index."""
    if not isinstance(actual[0], list):
        return float(np.mean(np.array(actual) == np.array(predicted)))
    pairs = zip(map(set, actual), map(set, predicted), strict=True)
    return float(np.mean([len(a & p) / len(a | p) for a, p in pairs]))


def peer(train: dict, test: dict) -> list:
    """Words and pairs of words. A set has the likeliest label, and any that is over 0.3."""
    terms = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    inputs, held = terms.fit_transform(train["text"]), terms.transform(test["text"])
    model = LogisticRegression(C=4, max_iter=300)
    if not isinstance(train["label"][0], list):
        return model.fit(inputs, train["label"]).predict(held).tolist()
    labels = MultiLabelBinarizer()
    each = OneVsRestClassifier(model).fit(inputs, labels.fit_transform(train["label"]))
    chances = each.predict_proba(held)
    return labels.inverse_transform((chances > 0.3) | (chances == chances.max(1, keepdims=True)))


def run(folder: Path, arguments: argparse.Namespace) -> dict:
    train, test = (pq.read_table(folder / f"{part}.parquet") for part in ("train", "test"))
    is_sets = isinstance(train["label"][0].as_py(), list)
    options = {"text": arguments.tier, "metric": "jaccard" if is_sets else "accuracy"}
    options |= json.loads(arguments.options)
    name = f"{folder.name}_{arguments.tier}"
    with dbautoml.connect(arguments.database, listener=print) as connection:
        connection.register("train", train)
        connection.register("test", test)
        started = time.monotonic()
        fit = "SELECT automl_fit('train', 'label', $1, $2, $3)"
        connection.execute(fit, [arguments.budget, name, json.dumps(options)]).fetchall()
        seconds = time.monotonic() - started
        rows = connection.execute("SELECT automl_predict($1, t) FROM test t", [name]).fetchall()
    actual = test["label"].to_pylist()
    result = {"name": folder.name, **options, "budget": arguments.budget, "fit_s": seconds}
    result["score"] = score(actual, [predicted for (predicted,) in rows])
    if arguments.peer:
        result["peer_score"] = score(actual, peer(train.to_pydict(), test.to_pydict()))
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--tier", default="ngrams", choices=["ngrams", "embed", "finetune"])
    parser.add_argument("--budget", default="60 s")
    parser.add_argument("--options", default="{}", help="further options of the fit")
    parser.add_argument("--database", default=":memory:", help="a file keeps the models")
    parser.add_argument("--peer", action=argparse.BooleanOptionalAction, default=True)
    arguments = parser.parse_args()
    for name in arguments.names:
        print(json.dumps(run(arguments.data / name, arguments)), flush=True)


if __name__ == "__main__":
    main()
