"""The forecaster as a published model: read back, used on other rows, and exported."""

import gzip
import json
from pathlib import Path

import pandas as pd
import pytest

import pipeline
from pipeline.errors import PipelineError
from pipeline.forecast.stored import from_json, to_json
from tests.forecast.series import forecasts, noisy, rows_of, table, weeks
from tests.forecast.test_effects import OPTIONS, promoted


@pytest.fixture
def published(sqlite):
    sqlite.put("t", promoted())
    return pipeline.run("t", db=sqlite.url, features="promo", horizon=4, **OPTIONS)


@pytest.fixture
def document(published, sqlite, cli, tmp_path):
    path = tmp_path / "model.json"
    assert cli("export", "t", "--db", sqlite.url, "--format", "json", "--output", path).status == 0
    return json.loads(path.read_text())


def test_it_reads_back_as_it_was_written(document):
    assert document["kind"] == "forecaster"
    assert json.loads(to_json(from_json(json.dumps(document)))) == document


@pytest.mark.parametrize("damage", [{"predicted": [1]}, {"dates": []}, {"inputs": []}, {"target": "x"}])
def test_a_damaged_one_is_refused(document, damage):
    with pytest.raises(PipelineError, match="damaged"):
        from_json(json.dumps(document | damage))


def test_another_plan_is_scored_with_the_stored_model(published, sqlite):
    plan = table(weeks(85)[-5:], a=[0] * 5).drop(columns="sales").assign(promo=[0, 1, 1, 0, 0])
    sqlite.put("other", plan)
    pipeline.predict("t", "other", db=sqlite.url)
    found = pd.read_sql("SELECT * FROM other_predictions ORDER BY day", sqlite.url)
    before = forecasts(published, "a")["predicted"]
    assert (found["predicted"][:4] / before).tolist() == pytest.approx([1, 1, 1.5, 1], rel=0.03)
    assert found["note"][4] == "the date is outside the run's horizon"


@pytest.mark.parametrize("every", [None, "week"])
def test_a_week_that_arrives_is_judged_by_its_forecast(sqlite, every):
    frame = table(weeks(31), a=noisy(100, 31))
    sqlite.put("t", frame[:30])
    before = forecasts(pipeline.run("t", db=sqlite.url, every=every, horizon=2, **OPTIONS))
    sqlite.execute(f"INSERT INTO t VALUES ('a', '{frame['day'][30]}', 120)")
    assert pipeline.predict("t", db=sqlite.url).live["bias"] == pytest.approx(before["predicted"][0] - 120)
    assert rows_of(pipeline.show("t", db=sqlite.url), "scored")["actual"].tolist() == [120]


@pytest.mark.parametrize("form", ["sql", "xlsx"])
def test_an_export_that_needs_a_formula_says_so(published, sqlite, cli, tmp_path, form):
    outcome = cli("export", "t", "--db", sqlite.url, "--format", form, "--output", tmp_path / "out")
    assert outcome.status == 2
    assert "built-in forecaster" in outcome.err


def test_a_released_forecast_without_a_formula_of_its_own_moves_to_the_forecaster(sqlite):
    dump = Path(__file__).parents[1] / "stored" / "0001.sqlite.sql.gz"
    sqlite.connect().executescript(gzip.decompress(dump.read_bytes()).decode()).connection.close()
    assert "trend(day)" in pipeline.show("weekly", db=sqlite.url).summary["formula"]
    result = pipeline.run(name="weekly", db=sqlite.url)
    assert (result.status, result.summary["formula"]) == ("published", "")
    assert forecasts(result)["predicted"].notna().tolist() == [True, True]
