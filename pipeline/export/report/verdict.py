"""What a run comes to, in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from pipeline.evaluate.summary import RunSummary
from pipeline.export.published import Published
from pipeline.formatting import number, percent, short

# The least share of the baseline's RMSE that a model must remove, for each tone and headline.
_GRADES = (
    (0.5, "good", "The model predicts {target} far better than a simple guess."),
    (0.1, "good", "The model predicts {target} better than a simple guess."),
    (0.02, "doubtful", "The model predicts {target} only a little better than a simple guess."),
    (-0.02, "poor", "The model predicts {target} no better than a simple guess."),
    (float("-inf"), "poor", "The model predicts {target} worse than a simple guess."),
)
_FEW_ROWS = 30


@dataclass(frozen=True)
class Verdict:
    """`tiles` are a figure, its name and a gloss. An `exact` fit has only rounding for residuals."""

    tone: str
    headline: str
    account: str
    tiles: list[tuple[str, str, str]]
    cautions: list[str]
    exact: bool

    @classmethod
    def of(cls, published: Published) -> Self:
        summary, test = published.run.summary, published.figures.test
        train = published.figures.metrics.filter(segment="", split="train").row(0, named=True)
        floor = 1e-14 * abs(float(published.model.pooled.mean[0]))
        exact = (train["rmse"] or 0) <= max(1e-8 * (train["baseline_rmse"] or 0), floor)
        return cls(
            *_judgement(published, exact),
            [] if exact else _tiles(test),
            [short(caution, 400) for caution in _cautions(summary, test)],
            exact,
        )


def _judgement(published: Published, exact: bool) -> tuple[str, str, str]:
    summary, test, job = published.run.summary, published.figures.test, published.run.job
    target = short(summary.target)
    if test["rmse"] is None:
        account = "There are too few rows to try it on any that it has not seen. Do not rely on it yet."
        return "doubtful", f"The model of {target} could not be tested.", account
    if exact:
        account = (
            f"Real data are never this tidy: {target} is most likely a constant, or calculated from the "
            "other columns. The model has found that rule, which says nothing new if you knew it."
        )
        return "doubtful", f"The model reproduces {target} exactly.", account
    baseline = test["baseline_rmse"]
    gain = 1 - test["rmse"] / baseline if baseline else float("-inf")
    tone, headline = next((tone, words) for least, tone, words in _GRADES if gain >= least)
    guess = summary.baseline
    if guess == "the mean":
        guess = f"{'each segment’s' if job.by else 'the'} average every time"
    if abs(gain) < 0.005:
        compared = "the same as"
    else:
        compared = (
            f"{percent(abs(gain))} {'smaller' if gain > 0 else 'larger'} than" if baseline else "larger than"
        )
    unit = f" a {job.every}" if job.every else ""
    account = (
        f"On {'later dates' if job.time else 'rows'} that it had not seen, it missed by {number(test['mae'])}"
        f"{unit} on average. Its error is {compared} that of guessing {guess}."
    )
    return tone, headline.format(target=target), account


def _tiles(test: dict[str, Any]) -> list[tuple[str, str, str]]:
    wape, baseline = test["wape"], test["baseline_rmse"]
    share = "" if wape is None else f"{percent(wape)} of the actual values"
    tiles = {
        "mae": (number(test["mae"]), "Average miss", share),
        "rmse": (number(test["rmse"]), "Error (RMSE)", f"a simple guess has {number(baseline)}"),
        "r2": (percent(test["r2"]), "Variation explained", "R², on unseen rows"),
        "coverage": (percent(test["coverage"]), "Within its range", "the aim is 95%"),
    }
    return [tile for name, tile in tiles.items() if test[name] is not None]


def _cautions(summary: RunSummary, test: dict[str, Any]) -> Iterator[str]:
    yield from summary.warnings
    if 0 < test["n"] < _FEW_ROWS:
        yield f"The test had only {test['n']:,} of the rows to go on, so these figures are rough."
    rows = summary.rows
    if missing := rows.read + rows.forecast - rows.predicted:
        yield f"Rows without a prediction: {missing:,}. The last section says why."
