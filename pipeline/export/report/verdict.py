"""What a run comes to, in plain words. The headline follows the worst of what is known."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from pipeline.evaluate.summary import RunSummary
from pipeline.export.published import Published
from pipeline.formatting import number, percent, short
from pipeline.prepare.split import THE_MEAN

# The least share of the baseline's RMSE that a model must remove, for each tone and comparison.
_GRADES = (
    (0.5, "good", "far better than"),
    (0.1, "good", "better than"),
    (0.005, "doubtful", "only a little better than"),
    (-0.02, "poor", "no better than"),
    (float("-inf"), "poor", "worse than"),
)
# A finding as the headline has it, by its code.
_RESERVATIONS = {
    "negative_predictions": "it predicts values below zero",
    "poor_coverage": "its 95% ranges are too narrow",
    "segments_no_better": "not in most segments",
    "sum_of_parts": "it only adds up the target’s own parts",
    "near_perfect": "an input may give the answer away",
    "drift": "the data have changed since the last run",
}
_OTHER_RESERVATION = "there is a warning to read first"
_FEW_ROWS = 30
# Errors under these shares of the baseline's, or of the target's size, are rounding.
_EXACT_OF_BASELINE = 1e-8
_EXACT_OF_TARGET = 1e-14


@dataclass(frozen=True, kw_only=True)
class Judgement:
    tone: str
    headline: str
    account: str


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """`tiles` are a figure, its name and a gloss. An `exact` fit has only rounding for residuals."""

    judgement: Judgement
    tiles: list[tuple[str, str, str]]
    cautions: list[str]
    exact: bool

    @classmethod
    def of(cls, published: Published) -> Self:
        summary, test = published.run.summary, published.figures.test
        train = published.figures.metrics.filter(segment="", split="train").row(0, named=True)
        rounding = max(
            _EXACT_OF_BASELINE * (train["baseline_rmse"] or 0),
            _EXACT_OF_TARGET * abs(published.any_model.centres.overall),
        )
        exact = train["rmse"] is not None and train["rmse"] <= rounding
        return cls(
            judgement=_judgement(summary, test, exact, published.run.job.every),
            tiles=[] if exact else _tiles(summary, test),
            cautions=[short(caution, 400) for caution in _cautions(summary, test)],
            exact=exact,
        )


def _judgement(summary: RunSummary, test: dict[str, Any], exact: bool, every: str | None) -> Judgement:
    target = short(summary.target)
    if test["rmse"] is None:
        account = "There are too few rows to try it on any that it has not seen. Do not rely on it yet."
        return Judgement(
            tone="doubtful", headline=f"The model of {target} could not be tested.", account=account
        )
    if exact:
        account = (
            f"{target} is a constant, or is calculated from the other columns, and the model has found that "
            "rule. It says nothing new if you knew the rule."
        )
        return Judgement(tone="doubtful", headline=f"The model reproduces {target} exactly.", account=account)

    baseline = test["baseline_rmse"]
    gain = 1 - test["rmse"] / baseline if baseline else float("-inf")
    tone, grade = next((tone, grade) for least, tone, grade in _GRADES if gain >= least)
    headline = f"The model predicts {target} {grade} a simple guess."
    worst = next((finding for finding in summary.findings if finding.severity != "check"), None)
    if worst and tone != "poor":
        reservation = _RESERVATIONS.get(worst.code, _OTHER_RESERVATION)
        if worst.severity == "severe":
            tone, headline = "poor", f"Do not rely on this model of {target}: {reservation}."
        else:
            tone, headline = "doubtful", f"{headline.removesuffix('.')}, but {reservation}."
    return Judgement(tone=tone, headline=headline, account=_account(summary, test, gain, every))


def _account(summary: RunSummary, test: dict[str, Any], gain: float, every: str | None) -> str:
    guess = summary.baseline
    if guess == THE_MEAN:
        guess = f"{'each segment’s' if summary.by else 'the'} average every time"
    if not test["baseline_rmse"]:
        compared = "larger than"
    elif percent(abs(gain), 0) == percent(0, 0):
        compared = "the same as"
    else:
        compared = f"{percent(abs(gain))} {'smaller' if gain > 0 else 'larger'} than"
    unit = f" a {every}" if every else ""
    account = (
        f"On {'later dates' if summary.time else 'rows'} that it had not seen, it missed by "
        f"{number(test['mae'])}{unit} on average. Its error is {compared} that of guessing {guess}."
    )
    return f"{account} {summary.coverage.sentence}" if summary.coverage else account


def _tiles(summary: RunSummary, test: dict[str, Any]) -> list[tuple[str, str, str]]:
    share = "" if test["wape"] is None else f"{percent(test['wape'])} of the actual values"
    others = f"a simple guess has {number(test['baseline_rmse'])}"
    if summary.plain:
        others += f", and the plain model {number(summary.plain.test_rmse)}"
    tiles = {
        "mae": (number(test["mae"]), "Average miss", share),
        "rmse": (number(test["rmse"]), "Error (RMSE)", others),
    }
    if summary.forecast:
        # Over a few periods R² says little, and a planner asks whether the total is right.
        tiles["bias"] = (number(test["bias"]), "Bias", "the mean of predicted less actual")
    else:
        within = " within segments" if summary.by else ""
        tiles["r2"] = (percent(test["r2"]), "Variation explained", f"R²{within}, on unseen rows")
    tiles["coverage"] = (percent(test["coverage"]), "Within its range", "the aim is 95%")
    return [tile for name, tile in tiles.items() if test[name] is not None]


def _cautions(summary: RunSummary, test: dict[str, Any]) -> Iterator[str]:
    yield from summary.warnings
    if 0 < test["n"] < _FEW_ROWS:
        yield f"The test had only {test['n']:,} of the rows to go on, so these figures are rough."
    rows = summary.rows
    missing = rows.read + rows.forecast - rows.predicted
    # The built-in forecaster never has one for a series' first period.
    if missing and summary.formula:
        yield f"Rows without a prediction: {missing:,}. The last section says why."
