"""The coefficients that fit on a screen. NAME_coefficients has them all."""

from typing import Any

import polars as pl

from pipeline.formatting import count, number, p_value, short, table

# A model with more terms than the first number shows only the second.
_ALL_TERMS = 16
_SOME_TERMS = 8
# A category with more levels than this is a set of fixed effects, which comes last.
_MANY_LEVELS = 8
_SEGMENT_COLUMNS = 5
# The room for a term's name: beside its own figures, and beside those of several segments.
_TERM_LENGTH = 60
_SEGMENT_TERM_LENGTH = 40
_ROUNDING = 1e-14


def coefficient_lines(coefficients: pl.DataFrame) -> list[str]:
    """Under --by these are the segments' own, since a pooled slope can be far from every one of them."""
    pooled = coefficients.filter(segment="")
    own = coefficients.filter(pl.col("segment") != "")
    if pooled.is_empty():
        return []
    terms = _shown_terms(pooled)
    if own.is_empty():
        lines = _of_one_fit(pooled, terms)
    elif own["segment"].n_unique() <= _SEGMENT_COLUMNS:
        lines = _of_each_segment(own, terms)
    else:
        lines = _across_segments(own, terms)
    if len(terms) < pooled.height:
        lines.append(f"  and {pooled.height - len(terms):,} more")
    return lines


def fixed_effects_last(coefficients: pl.DataFrame) -> pl.DataFrame:
    return coefficients.sort(_is_fixed_effect(), maintain_order=True)


def _is_fixed_effect() -> pl.Expr:
    family = pl.col("term").str.replace_all(r"\[.*?\]", "")
    return (pl.len().over("segment", family) > _MANY_LEVELS) & ~family.str.contains(":", literal=True)


def _shown_terms(pooled: pl.DataFrame) -> list[str]:
    """All of them or the most telling, in the formula's order, with the fixed effects last."""
    terms = pooled.with_columns(is_fixed_effect=_is_fixed_effect()).with_row_index("place")
    if terms.height > _ALL_TERMS:
        # An exact fit has no t-values, and the sizes then decide.
        telling = [pl.col("t_value").abs(), pl.col("estimate").abs()]
        order = [pl.col("term") == "Intercept", ~pl.col("is_fixed_effect"), *telling]
        terms = terms.top_k(_SOME_TERMS, by=order)
    return terms.sort("is_fixed_effect", "place")["term"].to_list()


def _of_one_fit(coefficients: pl.DataFrame, terms: list[str]) -> list[str]:
    found = {row["term"]: row for row in coefficients.filter(pl.col("term").is_in(terms)).to_dicts()}
    largest = coefficients.select(pl.col("estimate").abs().max()).item()
    rows = [
        (
            short(term, _TERM_LENGTH),
            number(_estimate(found[term], largest), 6),
            number(found[term]["std_error"], 4),
            p_value(found[term]["p_value"]),
            short(found[term]["note"] or ""),
        )
        for term in terms
    ]
    return table([("term", "estimate", "std error", "p", ""), *rows], "<>>><")


def _estimate(row: dict[str, Any], largest: float) -> Any:
    """In an exact fit, a term that plays no part is left with only rounding."""
    is_rounding = row["std_error"] == 0 and abs(row["estimate"]) < _ROUNDING * largest
    return 0.0 if is_rounding else row["estimate"]


def _of_each_segment(own: pl.DataFrame, terms: list[str]) -> list[str]:
    segments = own["segment"].unique(maintain_order=True).to_list()
    shown = own.filter(pl.col("term").is_in(terms)).select("term", "segment", "estimate")
    estimates = {(term, segment): estimate for term, segment, estimate in shown.iter_rows()}
    head = ("estimate in segment", *(short(segment, 16) for segment in segments))
    rows = [
        (short(term, _SEGMENT_TERM_LENGTH), *(number(estimates.get((term, each)), 6) for each in segments))
        for term in terms
    ]
    return table([head, *rows], "<" + ">" * len(segments))


def _across_segments(own: pl.DataFrame, terms: list[str]) -> list[str]:
    """The median of each term's estimates, and the segments with the lowest and the highest."""
    shown = own.filter(pl.col("term").is_in(terms)).drop_nulls("estimate")
    head = (
        f"estimate in {count(own['segment'].n_unique(), 'segment')}",
        "median",
        "lowest",
        "",
        "highest",
        "",
    )
    rows = []
    for term in terms:
        ordered = shown.filter(term=term).sort("estimate")
        if ordered.is_empty():
            continue
        estimates, segments = ordered["estimate"], ordered["segment"]
        rows.append(
            (
                short(term, _SEGMENT_TERM_LENGTH),
                number(ordered.select(pl.median("estimate")).item(), 4),
                number(estimates[0], 4),
                f"({short(segments[0], 20)})",
                number(estimates[-1], 4),
                f"({short(segments[-1], 20)})",
            )
        )
    return table([head, *rows], "<>><><")
