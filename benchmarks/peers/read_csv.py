"""pandas.read_csv, to_sql. Arguments: the file and the table."""

import os
import sys

import pandas as pd

from benchmarks.peers.engine import engine_at

file, table = sys.argv[1:]
engine = engine_at(os.environ["BENCHMARK_URL"])
pd.read_csv(file).to_sql(table, engine, if_exists="replace", index=False, chunksize=50_000)
