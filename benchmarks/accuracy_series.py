"""The built-in forecaster on real series, beside statsforecast and LightGBM: its accuracy, then its time.

    python -m benchmarks.accuracy_series FOLDER MYSQL_URL

Each set is a `.csv.gz` file with the columns series, date and sales. Its origins are the last whole
horizons, back to back. The forecaster's side is `pipeline run --until ORIGIN`, from MySQL to MySQL.

The peers take nearly all of the time. So each origin's peers are one task for a pool of a process a core,
and the timing uses 150 series, the fewest that its target speaks of.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean, median

import pandas as pd
from sqlalchemy import Date, Double, String, create_engine
from threadpoolctl import threadpool_limits

from benchmarks.process import ROOT, measure

# A series is judged at an origin once it has this many periods.
LEAST_PERIODS = 8
TIMED_SET = "m3_micro"
TIMED_SERIES = 150
PEERS = ("naive", "AutoETS", "AutoTheta", "MSTL", "mean", "LightGBM")
_KEY = ["unique_id", "ds"]


@dataclass(frozen=True)
class Trial:
    unit: str
    horizon: int
    origins: int


SETS = {
    "pharmacy": Trial("day", horizon=28, origins=4),
    "m3_micro": Trial("month", horizon=12, origins=2),
    "walmart": Trial("week", horizon=8, origins=4),
    "grocery_products": Trial("week", horizon=4, origins=4),
    "grocery_categories": Trial("week", horizon=4, origins=4),
    "superstore": Trial("month", horizon=6, origins=3),
}


def table(folder: Path, url: str) -> str:
    """Markdown. `url` is a MySQL schema, in which the tables and models named series_* are replaced."""
    paths = {name: path for name in SETS if (path := folder / f"{name}.csv.gz").exists()}
    if not paths:
        return f"The accuracy on series was skipped: there are none in {folder}."
    frames = {name: _read(path) for name, path in paths.items()}
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        tasks = {
            name: [pool.submit(_peers, history, SETS[name]) for history in _histories(frame, SETS[name])]
            for name, frame in frames.items()
        }
        ours = {name: published_forecasts(name, frame, url) for name, frame in frames.items()}
        peers = {name: pd.concat(task.result() for task in tasks[name]) for name in frames}
    judged = {
        name: peers[name].join(frames[name].set_index(_KEY), how="inner").join(ours[name]) for name in frames
    }
    parts = [_accuracy(judged)]
    if TIMED_SET in frames:
        parts.append(timing(frames[TIMED_SET], url))
    return "\n\n".join(parts)


def published_forecasts(name: str, frame: pd.DataFrame, url: str) -> pd.DataFrame:
    """The forecasts of a run at each origin."""
    source = _store(f"series_{name}", frame, url)
    columns = "series AS unique_id, date AS ds, predicted, predicted_low, predicted_high"
    query = f"SELECT {columns} FROM {source}_predictions WHERE kind = 'forecast'"
    found = []
    for history in _histories(frame, SETS[name]):
        measure([*_run(source, url, SETS[name].horizon), "--until", f"{history['ds'].max():%Y-%m-%d}"], ROOT)
        found.append(pd.read_sql(query, _sqlalchemy_url(url), parse_dates=["ds"]))
    return pd.concat(found).set_index(_KEY)


def timing(frame: pd.DataFrame, url: str) -> str:
    """Each side is a program of its own, timed from start to exit. The faster of two runs counts."""
    chosen = frame["unique_id"].unique()[:: frame["unique_id"].nunique() // TIMED_SERIES][:TIMED_SERIES]
    source = _store("series_timed", frame[frame["unique_id"].isin(chosen)], url)
    horizon = SETS[TIMED_SET].horizon
    peer = [sys.executable, "-m", "benchmarks.peers.forecasters", _sqlalchemy_url(url), source, str(horizon)]
    ours, theirs = (
        min(measure(command, ROOT).seconds for _ in range(2))
        for command in (_run(source, url, horizon), peer)
    )
    return (
        f"From MySQL to MySQL, {len(chosen)} monthly series take {ours:.1f} s, backtests included. "
        f"statsforecast's AutoETS takes {theirs:.1f} s on all cores, {theirs / ours:.1f} times as long."
    )


def _accuracy(judged: dict[str, pd.DataFrame]) -> str:
    head = (
        "set",
        "series",
        "WAPE: seasonal naive",
        *PEERS[1:],
        "pipeline",
        "against the best",
        "coverage",
        "bias",
    )
    lines = [f"| {' | '.join(head)} |", "|---" * len(head) + "|"]
    ratios, coverages = [], []
    for name, rows in judged.items():
        actual = rows["y"]
        if rows["predicted"].isna().any() or (rows["predicted_low"] < 0).any():
            raise ValueError(f"{name} has a forecast that is missing or negative")
        wape = {
            side: (rows[side] - actual).abs().sum() / actual.sum()
            for side in (*PEERS, "predicted")
            if side in rows
        }
        ratios.append(wape["predicted"] / min(wape[peer] for peer in PEERS if peer in wape))
        coverages.append(actual.between(rows["predicted_low"], rows["predicted_high"]).mean())
        cells = [
            name,
            f"{rows.index.get_level_values('unique_id').nunique():,}",
            *(f"{wape[side]:.2%}" if side in wape else "" for side in (*PEERS, "predicted")),
            f"{ratios[-1]:.3f}",
            f"{coverages[-1]:.1%}",
            f"{rows['predicted'].sum() / actual.sum() - 1:+.1%}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    lines.append(
        f"\nGeometric mean of the WAPE against each set's best peer: {geometric_mean(ratios):.3f}. "
        f"Median coverage of the 95% intervals: {median(coverages):.1%}."
    )
    return "\n".join(lines)


def _read(path: Path) -> pd.DataFrame:
    frame = pd.read_csv(path, dtype={"series": str}, parse_dates=["date"])
    return frame.rename(columns={"series": "unique_id", "date": "ds", "sales": "y"}).sort_values(_KEY)


def _histories(frame: pd.DataFrame, trial: Trial) -> list[pd.DataFrame]:
    """The rows that each origin knows, of the series that are judged there."""
    dates = sorted(frame["ds"].unique())
    known = (frame[frame["ds"] < dates[-trial.horizon * back]] for back in range(trial.origins, 0, -1))
    return [rows[rows.groupby("unique_id")["y"].transform("size") >= LEAST_PERIODS] for rows in known]


def _peers(history: pd.DataFrame, trial: Trial) -> pd.DataFrame:
    from benchmarks.peers.forecasters import forecasts

    with threadpool_limits(1):
        return forecasts(history, trial.unit, trial.horizon, jobs=1)


def _store(name: str, frame: pd.DataFrame, url: str) -> str:
    rows = frame.rename(columns={"unique_id": "series", "ds": "date", "y": "sales"})
    types = {"series": String(100), "date": Date, "sales": Double}
    with create_engine(_sqlalchemy_url(url)).begin() as connection:
        rows.to_sql(name, connection, if_exists="replace", index=False, dtype=types)
    return name


def _run(source: str, url: str, horizon: int) -> list[str]:
    options = [
        "--table",
        source,
        "--target",
        "sales",
        "--by",
        "series",
        "--time",
        "date",
        "--horizon",
        str(horizon),
    ]
    return [sys.executable, "-m", "pipeline", "run", "--db", url, *options, "--force"]


def _sqlalchemy_url(url: str) -> str:
    return url.partition("?")[0].replace("mysql://", "mysql+pymysql://")


if __name__ == "__main__":
    print(table(Path(sys.argv[1]), sys.argv[2]))
