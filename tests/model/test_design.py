"""The columns that terms and levels become."""

from dataclasses import replace

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest

from pipeline.fitting.learn_design import learn_design
from pipeline.fitting.moments import shift_matrix
from pipeline.formula.binding import bind
from pipeline.model.encoder import Encoder, Segments
from pipeline.model.inputs import InputReader
from tests.fitting.oracle import close, seeded, term_name


def raw_columns(rows, formula):
    reader = InputReader(bind(formula, rows.columns))
    design = learn_design(rows, reader, None)
    sample = (
        Encoder(reader, design, Segments()).encode(rows.first()).sample(np.ones(rows.height, bool), False)
    )
    return pd.DataFrame(sample.matrix.toarray() @ shift_matrix(design, +1), columns=design.names)


@pytest.mark.parametrize(
    "terms",
    [
        "x * z * w",
        "x:z + x",
        "g * h * shop",
        "g + g:h",
        "g:h - 1",
        "x:g",
        "x * g * h",
        "g + h + x:g - 1",
        "x:g + x:h",
        "(x + log(z)) * C(sku)",
    ],
)
def test_columns_are_formulaics(rows_of, terms):
    frame = seeded()
    expected = formulaic.model_matrix(terms, frame).rename(columns=term_name)
    found = raw_columns(rows_of(pl.from_pandas(frame)), f"y ~ {terms}").rename(columns=term_name)
    assert sorted(found) == sorted(expected)
    close(found[expected.columns], expected, tolerance=1e-11)


def test_spellings_of_one_level_merge_under_the_commonest(rows_of):
    spellings = ["b", "Café", "cafe\u0301 ", "Café", "CAFÉ", "cafe", None, "", " "]
    found = raw_columns(rows_of(pl.DataFrame({"g": spellings, "y": 1.0})), "y ~ g - 1")
    assert list(found.sum().items()) == [("g[(missing)]", 3), ("g[b]", 1), ("g[cafe]", 1), ("g[Café]", 4)]


def test_numbers_are_levels_in_numeric_order(rows_of):
    found = raw_columns(rows_of(pl.DataFrame({"k": [10.0, 9.0, -1.0, 2.5], "y": 1.0})), "y ~ C(k)")
    assert list(found) == ["Intercept", "k[2.5]", "k[9]", "k[10]"]


def test_parts_of_dates_are_pandas(rows_of):
    moments = pd.date_range("2020-12-20", periods=60, freq="209h")
    rows = rows_of(pl.DataFrame({"d": moments.strftime("%d/%m/%Y %H:%M").tolist(), "y": 1.0}))
    rows = rows.describing([replace(rows.columns["d"], date_format="%d/%m/%Y")])
    close(raw_columns(rows, "y ~ trend(d)")["trend(d)"], (moments - pd.Timestamp(0)) / pd.Timedelta(days=1))
    parts = {"year": moments.year, "month": moments.month, "week": moments.isocalendar().week}
    for part, values in (parts | {"weekday": moments.day_of_week + 1, "hour": moments.hour}).items():
        found = raw_columns(rows, f"y ~ {part}(d) - 1").idxmax(axis=1)
        assert found.tolist() == [f"{part}(d)[{value}]" for value in values]
