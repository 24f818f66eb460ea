"""Rows scored per second by text models, on both engines and on one core.

    python benchmarks/text_speed.py DATA/sst5 models.duckdb:sst5_ngrams models.duckdb:sst5_embed

text_accuracy.py --database makes the file. The peer of an n-gram model is scikit-learn with the
same kinds of n-grams, and that of an encoder is transformers on length-sorted batches.
"""

import argparse
import itertools
import os
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from timing import print_header, print_row

import dbautoml
from dbautoml.engines.postgres.throwaway import throwaway_server
from dbautoml.scoring.blob import read_blob
from dbautoml.scoring.structure import encoded_readers

SCALAR = "SELECT count(automl_predict($1, t)) FROM texts t"
BATCH = "SELECT automl_score($1, 'texts', 'scored')"
SERIALS = itertools.count()


def unseen(texts: list[str], count: int) -> list[str]:
    """A number makes each text new, since a repeated one is read only once."""
    return [f"{text} {next(SERIALS)}" for text in itertools.islice(itertools.cycle(texts), count)]


def rate(run, texts: list[str], count: int) -> float:
    """`run` takes texts, prepares what it must, and returns the work to time."""
    run(unseen(texts, 8))()
    work, started = run(unseen(texts, count)), time.perf_counter()
    work()
    return count / (time.perf_counter() - started)


def in_duckdb(connection, name):
    def prepare(texts):
        connection.register("arrow_rows", pa.table({"text": texts}))
        connection.execute("CREATE OR REPLACE TEMP TABLE texts AS FROM arrow_rows")
        return lambda: connection.execute(SCALAR, [name]).fetchall()

    return prepare


def in_postgres(connection, name, statement):
    def prepare(texts):
        connection.execute("DROP TABLE IF EXISTS texts")
        connection.execute("CREATE TABLE texts AS SELECT unnest(%s::text[]) AS text", [texts])
        return lambda: connection.execute(statement, [name])

    return prepare


def scikit_learn(train):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline, make_union

    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2)
    pieces = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), min_df=2)
    model = make_pipeline(make_union(words, pieces), LogisticRegression())
    model.fit(train["text"], train["label"])
    return lambda texts: lambda: model.predict(texts)


def transformers(name):
    import torch
    from transformers import AutoModel, AutoTokenizer

    torch.set_num_threads(1)
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)

    @torch.inference_mode()
    def run(texts):
        ordered = sorted(texts, key=len)
        for start in range(0, len(texts), 32):
            model(**tokenizer(ordered[start : start + 32], padding=True, return_tensors="pt"))

    return lambda texts: lambda: run(texts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("models", nargs="+", metavar="FILE:MODEL")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    train = pq.read_table(arguments.data / "train.parquet").to_pydict()
    texts = pq.read_table(arguments.data / "test.parquet")["text"].to_pylist()
    print_header("Model", "MB", "Encoders", "DuckDB", "Postgres, batch", "Postgres, by row", "Peer")
    with throwaway_server() as server, dbautoml.connect(server.url()) as postgres:
        postgres.execute("SET max_parallel_workers_per_gather = 0")
        for file, _, name in (each.rpartition(":") for each in arguments.models):
            with dbautoml.connect(file) as duck:
                ((blob,),) = duck.execute("SELECT automl_export($1)", [name]).fetchall()
                postgres.execute("SELECT automl_import(%s, %b)", [name, blob])
                encoders = encoded_readers(read_blob(blob))
                peer = transformers(encoders[0].encoder.name) if encoders else scikit_learn(train)
                ways = [in_duckdb(duck, name)]
                ways += [in_postgres(postgres, name, each) for each in (BATCH, SCALAR)]
                count = 256 if encoders else 30_000
                rates = [f"{rate(way, texts, count):,.0f}" for way in (*ways, peer)]
            print_row(name, f"{len(blob) / 1e6:.0f}", str(len(encoders)), *rates)


if __name__ == "__main__":
    main()
