"""The bare run's accuracy on real tables, beside gradient boosting.

    python -m benchmarks.accuracy_tables FOLDER

Each table is a `.csv.gz` file whose target is `y`. Both sides fit the rows where `is_test` is 0, and are
judged on the others, whose targets neither sees.
"""

import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

import pipeline

COVERAGE = 0.95
# The share of the training rows that conformalises boosting's quantiles.
CALIBRATION_SHARE = 0.25
# Coverage is judged in groups with at least this many test rows.
MIN_GROUP_ROWS = 150
# Boosting takes no more levels than this, so it gets other text as its rank, which suits ISO dates.
MAX_BOOSTED_LEVELS = 255
# A table that the run fits exactly gives a ratio of rounding errors, and is left out of the mean.
EXACT_RMSE = 1e-6


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    rmse: float
    coverage: float
    worst_coverage: float  # over the levels of text columns and the fifths of the prediction
    width: float  # the mean of the intervals


def table(folder: Path) -> str:
    """Markdown with a row for each table in `folder`."""
    files = sorted(folder.glob("*.csv.gz"))
    if not files:
        return f"The accuracy on tables was skipped: there are none in {folder}."
    lines = [
        "| table | rows | RMSE: boosting | plain | chosen | chosen / boosting "
        "| coverage: boosting | chosen | worst: boosting | chosen | width / boosting's |",
        "|---" * 11 + "|",
    ]
    plain_ratios, chosen_ratios = [], []
    for file in files:
        frame = pd.read_csv(file)
        peer = accuracy(frame, boosted(frame))
        plain = accuracy(frame, predicted(frame, formula="y ~ .")[0])
        chosen = accuracy(frame, predicted(frame, target="y")[0])
        is_exact = chosen.rmse < EXACT_RMSE
        if not is_exact:
            plain_ratios.append(plain.rmse / peer.rmse)
            chosen_ratios.append(chosen.rmse / peer.rmse)
        cells = [
            file.name.removesuffix(".csv.gz"),
            f"{len(frame):,}",
            *(f"{side.rmse:,.4g}" for side in (peer, plain, chosen)),
            "exact" if is_exact else f"{chosen.rmse / peer.rmse:.2f}",
            *(f"{side.coverage:.0%}" for side in (peer, chosen)),
            *(f"{side.worst_coverage:.0%}" for side in (peer, chosen)),
            "" if is_exact else f"{chosen.width / peer.width:.2f}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    if chosen_ratios:
        lines.append(
            f"\nGeometric mean of the RMSE against boosting's, without exact fits: "
            f"{geometric_mean(chosen_ratios):.2f} chosen, {geometric_mean(plain_ratios):.2f} plain."
        )
    return "\n".join(lines)


def predicted(frame: pd.DataFrame, **options: Any) -> tuple[pd.DataFrame, pipeline.RunResult]:
    """A run's predictions for the test rows, in their order, and the run."""
    tested = frame["is_test"] == 1
    source = frame.drop(columns="is_test").assign(y=frame["y"].mask(tested))
    with TemporaryDirectory() as folder:
        path = Path(folder) / "accuracy.db"
        with closing(sqlite3.connect(path)) as connection:
            source.to_sql("source", connection, index_label="row_id")
        result = pipeline.run("source", db=f"sqlite:///{path}", key="row_id", **options)
        return result.predictions().set_index("row_id").loc[frame.index[tested]], result


def boosted(frame: pd.DataFrame) -> pd.DataFrame:
    """Boosting's predictions for the test rows, with intervals by conformalised quantile regression."""
    inputs, target = _boosting_inputs(frame), frame["y"].to_numpy()
    tested = (frame["is_test"] == 1).to_numpy()
    calibrating = ~tested & (np.random.default_rng(0).random(len(frame)) < CALIBRATION_SHARE)
    fitted = ~tested & ~calibrating
    tail = (1 - COVERAGE) / 2
    low, high = (
        _booster(loss="quantile", quantile=quantile).fit(inputs[fitted], target[fitted]).predict(inputs)
        for quantile in (tail, 1 - tail)
    )
    misses = np.maximum(low - target, target - high)[calibrating]
    margin = np.quantile(misses, min(COVERAGE * (1 + 1 / len(misses)), 1), method="higher")
    point = _booster().fit(inputs[~tested], target[~tested]).predict(inputs)
    columns = {"predicted": point, "predicted_low": low - margin, "predicted_high": high + margin}
    return pd.DataFrame(columns, index=frame.index)[tested]


def _booster(**options: Any) -> HistGradientBoostingRegressor:
    return HistGradientBoostingRegressor(
        max_iter=300, learning_rate=0.06, early_stopping=True, min_samples_leaf=10, random_state=0, **options
    )


def _boosting_inputs(frame: pd.DataFrame) -> pd.DataFrame:
    inputs = frame.drop(columns=["y", "is_test"])
    for name in inputs.select_dtypes(exclude="number"):
        levels = inputs[name].astype("category")
        inputs[name] = levels if levels.nunique() <= MAX_BOOSTED_LEVELS else levels.cat.codes
    return inputs


def accuracy(frame: pd.DataFrame, predictions: pd.DataFrame) -> Accuracy:
    """A row without a prediction counts as predicted by the training mean, and as outside its interval."""
    test = frame.loc[predictions.index]
    point = predictions["predicted"].astype(float).fillna(frame.loc[frame["is_test"] == 0, "y"].mean())
    low, high = predictions["predicted_low"].astype(float), predictions["predicted_high"].astype(float)
    covered = test["y"].between(low - EXACT_RMSE, high + EXACT_RMSE)
    fifths = pd.qcut(point.rank(method="first"), 5, labels=False)
    groupings = [fifths, *(test[name] for name in test.select_dtypes(exclude="number"))]
    groups = pd.concat([covered.groupby(by).agg(["mean", "size"]) for by in groupings])
    return Accuracy(
        rmse=float(np.sqrt(((test["y"] - point) ** 2).mean())),
        coverage=float(covered.mean()),
        worst_coverage=float(min([covered.mean(), *groups.loc[groups["size"] >= MIN_GROUP_ROWS, "mean"]])),
        width=float((high - low).mean()),
    )


if __name__ == "__main__":
    print(table(Path(sys.argv[1])))
