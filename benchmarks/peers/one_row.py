"""Prints AutoGluon's milliseconds for each of 200 single rows: one_row.py PREDICTOR PARQUET"""

import sys
import time

import pandas as pd
from autogluon.tabular import TabularPredictor

predictor = TabularPredictor.load(sys.argv[1], verbosity=0)
predictor.persist()  # Without this, each call would load the models from disk.
table = pd.read_parquet(sys.argv[2]).drop(columns=predictor.label)
predictor.predict(table[:1])
for position in range(200):
    row = table[position : position + 1]
    started = time.perf_counter()
    predictor.predict(row)
    print(1000 * (time.perf_counter() - started))
