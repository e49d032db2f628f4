import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from pipeline.errors import InputError, PipelineError
from pipeline.fitting import learn_design
from pipeline.fitting.train import train
from pipeline.model.encoder import Segments
from pipeline.model.spec import ModelSpec
from pipeline.model.stored import from_json, to_json
from pipeline.prepare.segments import find_segments
from tests.fitting.oracle import Oracle, close, seeded

CODE = "__import__('pathlib').Path('ran').touch()"
RICH = {
    "formula": "log(y) ~ x + g + C(sku)",
    "by": ("shop",),
    "weights": "w",
    "missing": "mean",
    "floor": 45.0,
}
CALIBRATED = {"formula": "y ~ x + z + g", "weights": "w", "floor": 45.0, "interval": "calibrated"}


@pytest.fixture
def trained(rows_of, monkeypatch):
    monkeypatch.setattr(learn_design, "DENSE_LEVELS", 5)
    # Every trait then gets an adjustment.
    monkeypatch.setattr("pipeline.fitting.calibration.groups.SIGNIFICANCE", 100)
    frame = seeded()
    frame.loc[0, "shop"], frame.loc[1, "x"], frame.loc[2, ["g", "y"]] = "kiosk", np.nan, ("new", np.nan)
    rows = rows_of(pl.from_pandas(frame))

    @np.errstate(all="ignore")
    def model_and_rows(by=(), **options):
        return train(rows, ModelSpec(**options), find_segments(rows, by)).model, rows

    return model_and_rows


def scored(model, rows):
    [scores] = rows.map(lambda batch: model.score(model.encoder.encode(batch)))
    return np.array([scores.prediction.value, scores.prediction.above, scores.prediction.below])


@pytest.mark.parametrize(
    "options",
    [
        RICH,
        {"formula": "y ~ poly(x, z, 2) + twin + g * h"},
        {"formula": "y ~ C(sku) - 1", "by": ("shop", "h")},
        {"formula": "y ~ x * g", "ridge": 3.0},
        CALIBRATED,
    ],
    ids=lambda options: options["formula"],
)
def test_a_model_read_back_predicts_the_same_bits(trained, options):
    model, rows = trained(**options)
    again = from_json(to_json(model))
    assert np.isfinite(scored(again, rows)).mean() > 0.9
    np.testing.assert_array_equal(scored(again, rows), scored(model, rows))
    assert to_json(again) == to_json(model)


def test_large_arrays_are_packed_and_read_back_the_same(trained, monkeypatch):
    model, rows = trained(**RICH)
    monkeypatch.setattr("pipeline.model.stored.PACKED_NUMBERS", 3)
    text = to_json(model)
    fit = json.loads(text)["segmented"]
    assert {type(fit["factor"]), type(fit["cells"]["offset"])} == {str}
    np.testing.assert_array_equal(scored(from_json(text), rows), scored(model, rows))


def test_the_documented_recipe_gives_the_prediction_and_its_interval(rows_of):
    frame = seeded()
    rows = rows_of(pl.from_pandas(frame))
    stored = json.loads(to_json(train(rows, ModelSpec(formula="y ~ poly(x, 2) + h"), Segments()).model))
    fit, x = stored["pooled"], frame["x"] - stored["centres"]["x"]
    design = np.column_stack([x**0, x, x**2, frame["h"] == "q"])
    expected = Oracle(frame, "y ~ x + I(x**2) + h").classic
    close(design @ fit["coefficients"][0] + stored["target_centre"], expected.fittedvalues)
    leverage = ((design @ fit["factor"][0]) ** 2).sum(axis=1)
    close(np.sqrt(fit["variance"][0] * (1 + leverage)), expected.get_prediction().se_obs)


def test_the_documented_recipe_gives_a_calibrated_interval(trained):
    model, rows = trained(**CALIBRATED)
    classic, _ = trained(**CALIBRATED | {"interval": "classic", "floor": None})
    stored, frame = json.loads(to_json(model)), seeded()[3:]
    calibration = stored["calibration"]
    value, margin, _ = scored(classic, rows)[:, 3:]
    centred = value - stored["target_centre"]
    traits = {"prediction": centred, "weight": frame["w"], "number:x": frame["x"], "number:z": frame["z"]}
    traits["level:C(g)"] = frame["g"].map({"a": 0, "b": 1, "c": 2})
    assert len(calibration["adjustments"]) >= 3
    total = calibration["above"]
    for adjustment in calibration["adjustments"]:
        table, values = adjustment["above"], traits[adjustment["trait"]]
        total += np.interp(values, adjustment["knots"] or range(len(table)), table)
    np.testing.assert_allclose(scored(model, rows)[1, 3:], margin * np.exp(total), rtol=1e-3)

    widest = calibration["widest_above"] = float(np.exp(np.median(total)))
    narrowed = scored(from_json(json.dumps(stored)), rows)[1, 3:]
    np.testing.assert_allclose(narrowed, margin * np.minimum(np.exp(total), widest), rtol=1e-3)


def test_every_key_is_documented(trained):
    stored = json.loads(to_json(trained(**RICH, interval="calibrated")[0]))
    page = (Path(__file__).resolve().parents[2] / "docs" / "model-format.md").read_text()
    keys = {
        *stored,
        *stored["pooled"],
        *stored["calibration"],
        *stored["calibration"]["adjustments"][0],
        *stored["pooled"]["cells"],
        *stored["columns"][0],
        *stored["segments"],
    }
    assert keys - set(re.findall(r"`(\w+)`", page)) == set()


def damaged(node):
    """Copies with one value replaced or removed; of a list, only its first."""
    yield from (None, CODE, -1, 1e300, [], {}, [[CODE]], [1, 2])
    if isinstance(node, dict):
        for key in node:
            yield {name: value for name, value in node.items() if name != key}
            yield from (node | {key: value} for value in damaged(node[key]))
    elif isinstance(node, list) and node:
        yield node[1:]
        yield from ([value, *node[1:]] for value in damaged(node[0]))


def test_a_damaged_model_is_refused_or_harmless(trained):
    model, rows = trained(**RICH, interval="calibrated")
    text, refused = to_json(model), 0
    for document in [text[:-9], "", "[" * 5000, *map(json.dumps, damaged(json.loads(text)))]:
        try:
            found = from_json(document)
        except PipelineError:
            refused += 1
        else:
            assert scored(found, rows).shape == (3, rows.height)
    assert refused > 500
    assert not Path("ran").exists()


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(InputError, match="newer version"):
        from_json('{"format": 3}')
