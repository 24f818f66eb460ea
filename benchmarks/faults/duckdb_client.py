"""Runs one fit on a DuckDB file, and tells the fault run how far it has come."""

import sys

import duckdb

import dbautoml
from dbautoml.catalog import versions
from dbautoml.training.client import Trainer


def say(*words):
    print(*words, flush=True)


def announce(owner, method, step):
    original = getattr(owner, method)

    def announced(*arguments, **options):
        result = original(*arguments, **options)
        if result is not None or owner is versions:
            say(step)
        return result

    setattr(owner, method, announced)


if __name__ == "__main__":
    path, sql = sys.argv[1:]
    announce(Trainer, "_receive", "training")
    announce(versions, "_insert", "saving")
    try:
        with dbautoml.connect(path, listener=lambda message: None) as connection:
            say("connected")
            (result,) = connection.execute(sql).fetchone()
            if isinstance(result, int):
                (result,) = connection.execute("SELECT automl_wait($1)", [result]).fetchone()
            say("saved", result)
    except duckdb.Error as error:
        say("error", *str(error).split())
