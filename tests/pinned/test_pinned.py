"""Scaffolding for the restructuring: a dozen jobs must keep their figures, JSON and exported SQL."""

import gzip
import json
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

JOBS = {
    "bare": "",
    "features": "--features size,region --holdout 0.3",
    "crossed": "--formula price~size*region+poly(age,2)",
    "logged": "--formula log(price)~log(size)+sqrt(age)+weekday(day) --weights weight",
    "segments": "--formula price~size+C(shop) --by region --std-errors robust",
    "absorbed": "--formula price~size+C(sku) --std-errors cluster:shop",
    "collinear": "--formula price~size+twice+region-1",
    "ridge": "--features size,age,region --ridge 3",
    "descent": "--features size,age --solver gd",
    "filled": "--features size,gappy --missing mean --time day",
    "weekly": "--time day --every week --horizon 3 --by region",
    "searched": "--features size,age,region --search",
}


def table():
    random, rows = np.random.default_rng(7), 900
    size, region = random.normal(50, 8, rows).round(2), random.choice(["east", "north", "west"], rows)
    frame = pd.DataFrame(
        {
            "id": np.arange(rows),
            "size": size,
            "twice": 2 * size,
            "age": random.integers(18, 70, rows),
            "region": region,
            "shop": random.integers(1, 13, rows),
            "sku": np.resize(np.arange(300), rows),
            "weight": random.uniform(0.5, 2, rows).round(2),
            "gappy": np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows).round(3)),
            "day": pd.date_range("2022-01-03", periods=rows).date,
        }
    )
    slope = frame["region"].map({"east": 1.0, "north": 2.0, "west": 3.0})
    return frame.assign(price=(30 + slope * size + random.normal(0, 4, rows)).round(2))


def rounded(value):
    if isinstance(value, dict):
        timed = ("seconds", "started_at", "finished_at")
        return {key: rounded(item) for key, item in value.items() if key not in timed}
    if isinstance(value, list | tuple):
        return [rounded(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.9g}") if abs(value) > 1e-9 else 0.0
    return value if value is None or isinstance(value, int) else str(value)


@pytest.mark.parametrize("name", JOBS)
def test_a_job_gives_what_it_gave(name, db, cli):
    db.put("t", table(), "id")
    run = cli("run", "--table", "t", "--db", db.url, "--json", *JOBS[name].split()).json
    sql = cli("export", "t", "--format", "sql", "--db", db.url).out
    found = rounded(
        {
            "run": run,
            "shown": re.sub(r"in [\d.]+ s", "", cli("show", "t", "--db", db.url).out),
            "model": cli("export", "t", "--format", "json", "--db", db.url).json,
            "sql": [line for line in sql.splitlines() if not line.startswith("--")],
            "predictions": sorted(rounded(db.rows("SELECT * FROM t_predictions")), key=repr),
        }
    )
    path = Path(__file__).with_name(f"{name}.{'sqlite' if db.is_sqlite else 'mysql'}.json.gz")
    if os.environ.get("PIN"):
        path.write_bytes(gzip.compress(json.dumps(found).encode(), mtime=0))
    pinned = json.loads(gzip.decompress(path.read_bytes()))
    # Findings gain codes, under a key of their own.
    found["run"]["summary"].pop("findings", None)
    for part, expected in pinned.items():
        assert found[part] == expected, part
