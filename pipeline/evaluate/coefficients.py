"""The rows of NAME_coefficients: each estimate, with its test and its interval, or why there is none."""

import numpy as np
import polars as pl

from pipeline.dataset.columns import listed
from pipeline.evaluate.inference import Inference
from pipeline.fitting.solve import Solution
from pipeline.formula.terms import Term, Variable
from pipeline.linalg.arrays import Floats, Ints, Mask
from pipeline.linalg.distributions import t_quantile, t_tails
from pipeline.model.fit import FixedEffects

_NAMES_IN_A_NOTE = 8
# A robust variance under this share of the classic one is rounding.
_ROUNDING = 1e-10
_ONE_CLUSTER = "no standard error: it rests on one cluster, or on rows that are fitted exactly"
_ALL_ZERO = "zero in every fitted row"


def coefficient_table(inference: Inference, segments: list[str]) -> pl.DataFrame:
    """In the order of the segments, and within each, of the formula's terms."""
    factor, cells = inference.solution.design.absorbed, inference.solution.fit.fixed_effects
    table = _column_rows(inference)
    if factor and cells:
        table = pl.concat([table, _fixed_effect_rows(inference, factor, cells)], how="diagonal")
        table = table.sort("group", "place", maintain_order=True)
    return table.with_columns(segment=pl.Series(segments).gather(table["group"])).drop("group", "place")


def _column_rows(inference: Inference) -> pl.DataFrame:
    """A row for each column of the design, in each group that was solved."""
    solution = inference.solution
    design, fit, raw = solution.design, solution.fit, solution.raw
    group, column = np.nonzero(np.broadcast_to(fit.solved[:, None], fit.estimable.shape))
    reported = raw.reported[group, column]
    rows = _tested(
        inference,
        group=group,
        estimate=np.where(reported, raw.estimates[group, column], np.nan),
        variance=inference.variance[group, column],
        inverse_diagonal=inference.inverse_diagonal[group, column],
        vif=inference.vif[group, column],
    )
    notes = pl.repeat(None, len(group), dtype=pl.String, eager=True).scatter(
        np.flatnonzero(~reported), _notes(solution, group[~reported], column[~reported])
    )
    places = [design.formula.terms.index(span.term) for span in design.spans for _ in range(span.size)]
    return rows.with_columns(
        term=pl.Series(design.names, dtype=pl.String).gather(column),
        place=pl.Series(places, dtype=pl.Int64).gather(column),
        note=pl.coalesce(notes, "note"),
    )


def _fixed_effect_rows(inference: Inference, factor: Variable, cells: FixedEffects) -> pl.DataFrame:
    """A row for each level of the absorbed factor but the reference, in each group that was solved."""
    solution = inference.solution
    rows = _tested(
        inference,
        group=cells.group,
        estimate=solution.raw.cell_effects,
        variance=inference.cell_variance,
        inverse_diagonal=inference.cell_inverse_diagonal,
        vif=inference.cell_vif,
    )
    levels = pl.Series(solution.design.levels[factor].labels).gather(cells.level)
    place = solution.design.formula.terms.index(Term(((factor, 1),)))
    rows = rows.with_columns(term=f"{factor.label}[" + levels + "]", place=pl.lit(place, pl.Int64))
    return rows.filter(~solution.grouping.reference & solution.fit.solved[cells.group])


def _tested(
    inference: Inference,
    *,
    group: Ints,
    estimate: Floats,
    variance: Floats,
    inverse_diagonal: Floats,
    vif: Floats,
) -> pl.DataFrame:
    """t = estimate / √variance, and the 95% interval is estimate ± t(0.975, df) · √variance."""
    # A cluster's residuals cancel along a term that only it informs, and leave rounding for a variance.
    classic = inverse_diagonal * inference.solution.fit.variance[group]
    has_no_spread = (variance < _ROUNDING * classic) & ~np.isnan(estimate)
    std_error = np.where(np.isnan(estimate) | has_no_spread, np.nan, np.sqrt(np.abs(variance)))
    t_value = np.where(std_error > 0, estimate / std_error, np.nan)
    margin = t_quantile(inference.df_resid)[group] * std_error
    return pl.DataFrame(
        {
            "group": group,
            "estimate": estimate,
            "std_error": std_error,
            "t_value": t_value,
            "p_value": t_tails(t_value, inference.df_resid[group]),
            "estimate_low": estimate - margin,
            "estimate_high": estimate + margin,
            "vif": vif,
        },
        nan_to_null=True,
    ).with_columns(note=pl.when(pl.Series(has_no_spread)).then(pl.lit(_ONE_CLUSTER)))


def _notes(solution: Solution, groups: Ints, columns: Ints) -> pl.Series:
    """Why each of these columns has no estimate in its group."""
    design = solution.design
    made_of_cells = _made_of_fixed_effects(solution)

    def note(group: int, column: int) -> str:
        if solution.fit.estimable[group, column]:
            return "the reference level in this segment"
        if not solution.moments.raw_squares[group, column]:
            return _ALL_ZERO
        names = [design.names[other] for other in np.flatnonzero(solution.raw.made_of[group, :, column])]
        if design.absorbed and made_of_cells[group, column]:
            names.append(design.absorbed.label)
        return f"a linear combination of {listed(names, _NAMES_IN_A_NOTE)}" if names else _ALL_ZERO

    return pl.Series(map(note, groups.tolist(), columns.tolist()), dtype=pl.String)


def _made_of_fixed_effects(solution: Solution) -> Mask:
    """Whether each dropped column's dependency holds only within cells: shape (groups, width)."""
    fit = solution.fit
    found = np.zeros(fit.estimable.shape, bool)
    if fit.fixed_effects is not None:
        # As for any row, a product with `inverse_root` above 1 means that the dependency is broken.
        for column in np.flatnonzero(~fit.estimable.all(axis=0)):
            found[:, column] = (
                solution.grouping.sum_cells(np.abs(fit.fixed_effects.offset[:, column]) > 1) > 0
            )
    return found
