import numpy as np
import pandas as pd
import pytest

import pipeline
from tests.fitting.oracle import Oracle, held_out, metrics, seeded


def test_it_finds_what_made_the_data_and_a_later_run_repeats_it(fit, sqlite):
    frame = seeded(1000)
    frame["y"] += frame["w"] ** 2
    result = fit(frame, "y ~ x + z + w + shop + g + h", search=True)
    assert set(result.summary["formula"].split(" + ")[6:]) == {"poly(w, 2)", "x * shop"}
    Oracle(frame, "y ~ x + z + w + shop + g + h + I(w**2) + x:shop").check(result)
    again = pipeline.run(result.model, db=sqlite.url)
    assert (again.status, again.summary["formula"]) == ("unchanged", result.summary["formula"])


@pytest.mark.parametrize(("rows", "seed"), [(40, 0), (200, 1), (200, 2), (3000, 3)])
def test_it_adds_nothing_to_noise(fit, rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.standard_t(4, (rows, 9)), columns=list("abcdefghy"))
    result = fit(frame.assign(k=random.choice(list("pqrs"), rows)), search=True)
    assert result.summary["formula"] == "y ~ a + b + c + d + e + f + g + h + k"
    assert "The search added nothing." in result.summary["remarks"]


def test_the_tested_rows_have_no_say_in_the_terms(fit):
    frame = seeded(1000)
    tested = held_out(frame["id"], 0.2)
    frame["y"] += 100 * tested * frame["z"] * frame["w"]
    result = fit(frame, "y ~ z + w", search=True)
    assert (result.summary["formula"], metrics(result, "test")["n"]) == ("y ~ z + w", tested.sum())
