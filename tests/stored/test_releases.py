"""Results that a release stored open whole in this one.

Each dump is of one database after these commands, and is named for its schema revision:

    pipeline run --table t --name plain --features size
    pipeline run --table t --name plain --features size,region
    pipeline run --table t --name rich --by region --weights weight --missing mean
        --formula 'log(price) ~ poly(size, 2) + trend(day) + weekday(day)'
    pipeline run --table t --name large --formula 'price ~ size + C(sku)'
    pipeline run --table t --name weekly --time day --every week --horizon 2
    pipeline predict plain --from t --name cheap --where 'price < 100'
"""

import gzip
from pathlib import Path

import numpy as np
import pytest

import pipeline
from tests.sales import estimates, oracle

REVISIONS = sorted({path.name.partition(".")[0] for path in Path(__file__).parent.glob("*.sql.gz")})
MODELS = ("plain", "rich", "large", "weekly")


@pytest.fixture(params=REVISIONS)
def restored(db, request):
    dump = Path(__file__).with_name(f"{request.param}.{'sqlite' if db.is_sqlite else 'mysql'}.sql.gz")
    if db.is_sqlite:
        db.connect().executescript(gzip.decompress(dump.read_bytes()).decode()).connection.close()
    else:
        db.restore(dump)
    return db


def test_there_is_a_dump_of_the_current_revision():
    from pipeline.db.schema import REVISION

    assert REVISION in REVISIONS


def test_the_views_and_the_history_open(restored, cli):
    db, views = (
        restored,
        [f"{m}_{v}" for m in MODELS for v in ("predictions", "metrics", "coefficients", "diagnostics")],
    )
    before = {view: db.frame(f"SELECT * FROM {view}") for view in [*views, "cheap_predictions"]}
    assert cli("db", "upgrade", "--db", db.url).status == 0
    for view, frame in before.items():
        assert len(frame)
        assert db.frame(f"SELECT * FROM {view}")[frame.columns].equals(frame)
    for model in MODELS:
        assert len(pipeline.show(model, db=db.url).predictions()) == len(before[f"{model}_predictions"])
        assert cli("show", model, "--db", db.url).status == 0
        assert cli("export", model, "--format", "sql", "--db", db.url).status == 0
    assert cli("rollback", "plain", "--db", db.url).status == 0
    expected = oracle(db.frame("SELECT * FROM t"), "price ~ size").params.to_dict()
    assert estimates(db, "plain") == pytest.approx(expected)


def test_the_stored_models_predict_the_same(restored):
    db = restored
    values = "SELECT predicted, predicted_low, predicted_high FROM {}_predictions ORDER BY id"
    for model in MODELS[:3]:
        pipeline.predict(model, "t", name=f"again_{model}", db=db.url)
        np.testing.assert_allclose(
            db.frame(values.format(f"again_{model}")), db.frame(values.format(model)), 1e-12
        )
    assert [pipeline.predict(model, db=db.url).rows for model in MODELS] == [0] * 4


def test_the_stored_definitions_run_again(restored):
    for model in MODELS:
        before = estimates(restored, model)
        assert pipeline.run(name=model, db=restored.url, force=True).status == "published"
        assert estimates(restored, model) == pytest.approx(before)
