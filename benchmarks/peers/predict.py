"""Prints the seconds that a saved AutoGluon predictor takes on a file of rows."""

import argparse
import sys
from pathlib import Path

import pandas as pd
from autogluon.tabular import TabularPredictor

sys.path.insert(0, str(Path(__file__).parents[1]))
from timing import fastest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("predictor")
    parser.add_argument("rows", help="a Parquet file")
    job = parser.parse_args()

    predictor, rows = TabularPredictor.load(job.predictor), pd.read_parquet(job.rows)
    # Otherwise every call reads the models from disk.
    predictor.persist()
    predictor.predict(rows[:100])
    print(fastest(lambda: predictor.predict(rows))[0])


if __name__ == "__main__":
    main()
