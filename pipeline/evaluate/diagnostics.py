"""Checks of a fit and of the assumptions of least squares, each with a verdict in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from pipeline.evaluate.finding import Finding
from pipeline.evaluate.inference import Inference
from pipeline.fitting.solve import Solution
from pipeline.linalg.arrays import Floats, Mask, sums_by
from pipeline.linalg.distributions import chi2_tail, f_tail
from pipeline.score.assess import Residuals

SIGNIFICANT = 0.05
_NOT_DEFINED = "not defined for this fit"

# The verdicts that an assumption fails, by their finding's code.
_FAILURES = {
    "collinear": "some terms nearly repeat others, so their separate effects are uncertain",
    "autocorrelated": "neighbouring rows miss alike, so the standard errors are too small",
    "alternating": "neighbouring rows miss in opposite directions",
    "heteroscedastic": "the size of the misses varies with the terms; consider --std-errors robust",
    "not_normal": "the misses are not normal, so the intervals are approximate",
}


@dataclass(frozen=True)
class _Check:
    """For each group, the first of `verdicts` whose condition holds, else `otherwise`."""

    name: str
    statistic: Floats
    p_value: Floats | None
    otherwise: str
    verdicts: tuple[tuple[Mask, str], ...] = ()
    undefined: str = _NOT_DEFINED


def diagnose(
    inference: Inference,
    plain: Solution,
    residuals: Residuals,
    durbin_watson: Floats | None,
    segments: list[str],
) -> pl.DataFrame:
    """`plain` is the same design solved without weights or penalty."""
    fit = inference.solution.fit
    checks = [
        *_explained(inference),
        _Check("residual_std_error", np.sqrt(fit.variance), None, "the typical size of a residual"),
        *_collinearity(inference),
        _autocorrelation(durbin_watson, len(segments)),
        _heteroscedasticity(plain, residuals, inference.meat is not None),
        _normality(fit.rows, residuals),
    ]
    group = pl.Series("group", np.arange(len(segments)))
    table = pl.concat(_rows(check).with_columns(group).filter(fit.solved) for check in checks)
    table = table.sort("group", maintain_order=True)
    return table.with_columns(segment=pl.Series(segments).gather(table["group"])).drop("group")


def failed_checks(diagnostics: pl.DataFrame) -> Iterator[Finding]:
    """A sentence for each assumption that fails: in the one model, or in a fifth of the segments' or more."""
    segments = diagnostics["segment"].n_unique() - 1
    own = diagnostics.filter((pl.col("segment") != "") == bool(segments))
    for code, verdict in _FAILURES.items():
        failing = own.filter(verdict=verdict)["segment"].n_unique()
        if failing and 5 * failing >= segments:
            where = f"in {failing:,} of {segments:,} segments, " if segments else ""
            yield Finding("check", code, f"{where}{verdict}.")


def _rows(check: _Check) -> pl.DataFrame:
    defined = np.isfinite(check.statistic)
    conditions = [~defined, *(holds for holds, _ in check.verdicts), defined]
    texts = pl.Series([check.undefined, *(text for _, text in check.verdicts), check.otherwise])
    figures = {
        "statistic": np.where(defined, check.statistic, np.nan),
        "p_value": np.where(defined, np.nan if check.p_value is None else check.p_value, np.nan),
    }
    verdict = texts.gather(np.argmax(conditions, axis=0))
    return pl.DataFrame(figures, nan_to_null=True).with_columns(name=pl.lit(check.name), verdict=verdict)


def _explained(inference: Inference) -> list[_Check]:
    solution = inference.solution
    moments, fit, constant = solution.moments, solution.fit, solution.moments.design.has_constant
    total = moments.target_variation if constant else moments.squares[:, -1]
    total = np.where(total > 0, total, np.nan)
    terms = solution.rank - constant
    if inference.meat:
        f = _wald(inference, terms)
    else:
        f = np.maximum(total - fit.variance * fit.df_resid, 0) / terms / fit.variance
    f = np.where((terms > 0) & (not inference.penalised), f, np.nan)
    p = f_tail(f, terms, inference.df_resid)
    adjusted = 1 - fit.variance / (total / (fit.rows - constant))
    shares = (
        (adjusted < 0.1, "the terms explain almost none of the variation"),
        (adjusted < 0.5, "the terms explain less than half of the variation"),
        (adjusted < 0.9, "the terms explain most of the variation"),
    )
    chance = ((p >= SIGNIFICANT, "the terms together explain no more than chance would"),)
    return [
        _Check("f_test", f, p, "the terms together explain more than chance would", chance),
        _Check("adjusted_r2", adjusted, None, "the terms explain nearly all of the variation", shares),
    ]


def _wald(inference: Inference, terms: Floats) -> Floats:
    """The F statistic under the robust covariance. An absorbed factor's whole covariance is never formed."""
    fit, design, meat = inference.solution.fit, inference.solution.moments.design, inference.meat
    if meat is None or fit.fixed_effects is not None:
        return np.full(len(terms), np.nan)
    effects, scores = np.linalg.solve(fit.inverse_root, fit.coefficients[:, :, None]), meat.scores
    if design.has_constant:
        along = np.linalg.solve(fit.inverse_root, (design.constant_columns & fit.estimable)[:, :, None])
        along /= np.linalg.norm(along, axis=1, keepdims=True)
        rest = np.eye(design.width) - along * along.transpose(0, 2, 1)
        effects, scores = rest @ effects, rest @ scores @ rest
    values, vectors = np.linalg.eigh(np.nan_to_num(scores))
    counts = values > 1e-13 * values[:, -1:]
    wald = np.where(counts, (vectors * effects).sum(axis=1) ** 2 / values, 0).sum(axis=1)
    return np.where(counts.sum(axis=1) == terms, wald / terms / inference.correction, np.nan)


def _collinearity(inference: Inference) -> list[_Check]:
    moments, raw = inference.solution.moments, inference.raw
    vif = np.fmax.reduce(inference.vif, axis=1, initial=np.nan)
    condition = np.full(len(vif), np.nan)
    if not moments.design.absorbed and not inference.penalised:
        # The largest eigenvalues of X'X and of its inverse are accurate where the smallest is not.
        products = (
            moments.unshifted(moments.products.hi) * raw.reported[:, :, None] * raw.reported[:, None, :]
        )
        pair = (products, raw.inverse_root @ raw.inverse_root.transpose(0, 2, 1))
        largest = [np.sqrt(np.linalg.eigvalsh(np.nan_to_num(matrix))[:, -1]) for matrix in pair]
        condition = np.where(raw.reported.any(axis=1), largest[0] * largest[1], np.nan)
    scales = (
        ((vif > 10) & (condition > 30), _FAILURES["collinear"]),
        (condition > 30, "large only through the terms' units"),
    )
    return [
        _Check(
            "max_vif",
            vif,
            None,
            "each term brings information of its own",
            ((vif > 10, _FAILURES["collinear"]),),
        ),
        _Check("condition_number", condition, None, "the terms are well apart", scales),
    ]


def _autocorrelation(statistic: Floats | None, groups: int) -> _Check:
    if statistic is None:
        return _Check(
            "durbin_watson", np.full(groups, np.nan), None, "", (), "no --time or key orders the rows"
        )
    verdicts = (
        (statistic < 1.5, _FAILURES["autocorrelated"]),
        (statistic > 2.5, _FAILURES["alternating"]),
    )
    return _Check("durbin_watson", statistic, None, "no sign that neighbouring rows miss alike", verdicts)


def _heteroscedasticity(plain: Solution, residuals: Residuals, robust: bool) -> _Check:
    """Koenker's form: n times the R² of the squared residuals on the design."""
    fit, n = plain.fit, plain.fit.rows
    along, explained = np.einsum("gi,gij->gj", residuals.spread, fit.inverse_root), np.zeros(len(n))
    if cells := fit.fixed_effects:
        along -= sums_by(cells.group, len(n), list(cells.offset.T * residuals.cell_spread))
        explained = plain.moments.sum_cells(residuals.cell_spread**2 * cells.leverage)
    explained = explained + (np.where(fit.estimable, along, 0.0) ** 2).sum(axis=1)
    squares, fourths = residuals.powers[:, 1], residuals.powers[:, 3]
    total = fourths - squares**2 / n
    statistic = n * np.maximum(explained - (squares - n) ** 2 / n, 0) / total
    defined = plain.moments.design.has_constant & (plain.rank > 1) & (plain.rank < n) & (total > 1e-12 * n)
    statistic = np.where(defined, statistic, np.nan)
    p = chi2_tail(statistic, plain.rank - 1)
    allowed = "the size of the misses varies with the terms; the standard errors allow for it"
    uneven = ((p < SIGNIFICANT, allowed if robust else _FAILURES["heteroscedastic"]),)
    return _Check("breusch_pagan", statistic, p, "the misses are of even size", uneven)


def _normality(n: Floats, residuals: Residuals) -> _Check:
    mean, m2, m3, m4 = (residuals.powers / n[:, None]).T
    variance = m2 - mean**2
    skewness = (m3 - 3 * mean * m2 + 2 * mean**3) / variance**1.5
    kurtosis = (m4 - 4 * mean * m3 + 6 * mean**2 * m2 - 3 * mean**4) / variance**2
    statistic = n / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4)
    p = chi2_tail(statistic, np.full(len(n), 2.0))
    odd = ((p < SIGNIFICANT, _FAILURES["not_normal"]),)
    return _Check("jarque_bera", statistic, p, "the misses look normal", odd)
