import numpy as np
import pandas as pd

import pipeline
from tests.fitting.oracle import close, diagnostics, seeded


def stability_index(before, now):
    a, b = before.value_counts(normalize=True).align(now.value_counts(normalize=True))
    return ((a - b) * np.log(a / b)).sum()


def rerun(fit, sqlite, before, now):
    first = fit(before, "y ~ x + z + g")
    assert not first.diagnostics["name"].str.startswith("drift").any()
    sqlite.execute(f"DROP TABLE {first.model}")
    sqlite.put(first.model, now, "id")
    return pipeline.run(first.model, db=sqlite.url)


def test_a_shifted_number_and_category_are_measured_and_named(fit, sqlite):
    before = seeded(2000)
    now = before.assign(
        x=(before["x"] + 1.5).clip(upper=before["x"].max()), g=before["g"].where(before["id"] < 700, "a")
    )
    result = rerun(fit, sqlite, before, now)
    found = diagnostics(result)["statistic"]
    edges = [-np.inf, *np.quantile(before["x"], np.arange(1, 11) / 10, method="lower")]
    close(found["drift:x"], stability_index(pd.cut(before["x"], edges), pd.cut(now["x"], edges)))
    close(found["drift:g"], stability_index(before["g"], now["g"]))
    assert found["drift:y"] == found["drift:z"] == 0
    assert "Drift: x, g shifted much since the previous run." in result.summary["warnings"]


def test_another_small_sample_of_the_same_rows_is_stable(fit, sqlite):
    rows = seeded(120)
    found = diagnostics(rerun(fit, sqlite, rows[:60], rows[60:]))
    assert found["verdict"].filter(like="drift:").tolist() == ["stable"] * 4
