"""The workbook, as it opens and as LibreOffice recalculates it."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from tests.sales import append, oracle, sales

COLOR_QUALITY = pd.DataFrame(
    {
        "Color": [7, 3, 5, 8, 9, 5, 4, 2, 8, 6, 9],
        "Quality": [5, 7, 8, 1, 3, 4, 0, 6, 7, 4, 2],
        "Price": [65, 38, 51, 38, 55, 43, 25, 33, 71, 51, 49],
    }
)
TAUGHT = {
    "Intercept": 1.75140365857,
    "Color": 4.89528836451,
    "Quality": 3.75841548294,
    "MSE": 25.2142099407,
    "RMSE": 5.02137530371,
}


def export(cli, db, name, *options):
    ran = cli("run", "--db", db.url, "--name", name, *options)
    assert ran.status == 0, ran.err
    outcome = cli("export", name, "--db", db.url, "--format", "xlsx", "-o", f"{name}.xlsx")
    assert outcome.status == 0, outcome.err
    return Path(f"{name}.xlsx")


def summary(book, column=1):
    rows = book["Summary"].iter_rows(min_row=6, values_only=True)
    return {row[0]: row[column] for row in rows if row[1] is not None}


def values(path):
    return openpyxl.load_workbook(path, data_only=True)


def numbers(sheet):
    return {
        cell.coordinate: cell.value for row in sheet for cell in row if isinstance(cell.value, int | float)
    }


def recalculated(*books):
    """openpyxl saves formulas without their values, so each value that comes back is LibreOffice's own."""
    office = shutil.which("soffice")
    if not office:
        pytest.skip("LibreOffice is not installed")
    names = [f"bare{i}.xlsx" for i in range(len(books))]
    for book, name in zip(books, names, strict=True):
        book.save(name)
    profile = f"-env:UserInstallation={Path('profile').absolute().as_uri()}"
    command = [office, profile, "--headless", "--convert-to", "xlsx", "--outdir", "done", *names]
    subprocess.run(command, check=True, capture_output=True, timeout=300)
    return [values(f"done/{name}") for name in names]


def test_values_show_on_opening(db, cli):
    db.put("lesson", COLOR_QUALITY)
    book = values(export(cli, db, "lesson", "--table", "lesson"))
    assert summary(book) == pytest.approx(TAUGHT, rel=1e-10)
    assert summary(book, 2) == pytest.approx(TAUGHT, rel=1e-10)


def test_the_lesson_recalculates_and_follows_an_edited_cell(sqlite, cli):
    sqlite.put("lesson", COLOR_QUALITY)
    path = export(cli, sqlite, "lesson", "--table", "lesson")
    edited, frame = openpyxl.load_workbook(path), COLOR_QUALITY.copy()
    assert [cell.value for cell in edited["Data"][4]] == [5, 8, 51]
    edited["Data"]["A4"], edited["Data"]["C2"] = 1, 90
    frame.loc[2, "Color"], frame.loc[0, "Price"] = 1, 90
    before, after = recalculated(openpyxl.load_workbook(path), edited)
    assert summary(before) == pytest.approx(TAUGHT, rel=1e-10)
    fit = oracle(frame, "Price ~ Color + Quality")
    mse = (fit.resid**2).mean()
    assert summary(after) == pytest.approx({**fit.params, "MSE": mse, "RMSE": mse**0.5}, rel=1e-10)
    assert [cell.value for cell in after["Predictions"]["B"][1:]] == pytest.approx(list(fit.fittedvalues))
    assert summary(after, 2) == pytest.approx(TAUGHT, rel=1e-10)


def test_every_kind_of_term_recalculates_to_the_values_that_were_saved(sqlite, cli):
    frame = sales(90).assign(w=np.resize([1, 2, 0.5, 0], 90), n=np.resize([1, 2, 5, 1, 1], 90))
    frame["day"] = pd.date_range("2020-12-01 03:00", periods=90, freq="30h")
    frame["gappy"] = (frame["id"] ** 2 % 17).where(frame["id"] % 7 > 0)
    frame["region"] = frame["region"].where(frame["id"] % 5 > 0, frame["region"].str.upper())
    sqlite.put("t", frame.assign(double=2 * frame["size"]), "id")
    models = [
        ["price ~ poly(size, 2) + double + region * sqrt(n)"],
        ["log(price) ~ log(size) + gappy + C(n)", "--weights", "w", "--missing", "mean"],
        ["price ~ year(day) + month(day) + weekday(day) + hour(day) - 1"],
        ["price ~ week(day)"],
        ["price ~ trend(day) + size", "--time", "day", "--every", "week"],
        ["price ~ size + n", "--solver", "gd", "--search"],
        ["price ~ 1"],
    ]
    paths = [export(cli, sqlite, f"m{i}", "--table", "t", "--formula", *m) for i, m in enumerate(models)]
    for path, book in zip(paths, recalculated(*map(openpyxl.load_workbook, paths)), strict=True):
        assert summary(book) == pytest.approx(summary(book, 2), rel=1e-6), path
        saved = values(path)
        for sheet in ("Summary", "X", "Steps", "Predictions"):
            assert numbers(book[sheet]) == pytest.approx(numbers(saved[sheet]), rel=1e-5, abs=1e-6), (
                path,
                sheet,
            )
    weighted = frame[frame["w"] > 0]
    weighted = weighted.fillna({"gappy": weighted["gappy"].mean()})
    fit = smf.wls("np.log(price) ~ np.log(size) + gappy + C(n)", weighted, weights=weighted["w"]).fit()
    assert summary(values(paths[1]))["gappy"] == pytest.approx(fit.params["gappy"])


def test_users_text_stays_text(sqlite, cli):
    levels = ["=1+1", "<script>", "<r><t>x</t></r>", "http://example.com", "{=1+1}"]
    frame = (
        sales().assign(region=np.resize(levels, 60)).rename(columns={"size": "=1+1", "region": "<script>"})
    )
    sqlite.put("t", frame, "id")
    book = openpyxl.load_workbook(export(cli, sqlite, "=t", "--table", "t"))
    assert [cell.value for cell in book["Data"][1]] == ["id", "=1+1", "<script>", "price"]
    assert [cell.value for cell in book["Data"]["C"][1:6]] == levels
    cells = [cell for sheet in book for row in sheet for cell in row]
    theirs = [cell for cell in cells if any(mark in str(cell.value) for mark in ("1+1", "script", "http"))]
    assert {(cell.data_type, cell.hyperlink) for cell in theirs} == {("s", None)}


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--by", "region", "--features", "size"], "one for each segment"),
        (["--ridge", "1"], "has a --ridge"),
        (["--formula", "price ~ C(many)"], "up to 40 coefficients, and t has 41"),
        (["--formula", "price ~ poly(far, 3)"], "would lose most of its digits"),
        (["--formula", "price ~ trend(old)"], "before March 1900"),
    ],
)
def test_models_that_a_sheet_cannot_express_are_refused(sqlite, cli, options, reason):
    frame = sales(90).assign(many=np.arange(90) % 41, far=1e4 + np.arange(90.0))
    sqlite.put("t", frame.assign(old=pd.date_range("1899-12-01", periods=90, freq="9D").date), "id")
    assert cli("run", "--table", "t", "--db", sqlite.url, *options).status == 0
    refused = cli("export", "t", "--db", sqlite.url, "-o", "t.xlsx")
    assert refused.status == 2, refused.err
    assert reason in refused.err, refused.err
    assert not Path("t.xlsx").exists()


def test_too_many_rows_are_refused(sqlite, cli):
    sqlite.put("t", sales(10_001), "id")
    assert cli("run", "--table", "t", "--db", sqlite.url).status == 0
    refused = cli("export", "t", "--db", sqlite.url, "-o", "t.xlsx")
    assert refused.status == 2, refused.err
    assert "up to 10,000 rows, and t was fitted on 10,001" in refused.err


def test_a_changed_source_is_refused_until_the_model_is_run_again(db, cli):
    def refused():
        outcome = cli("export", "t", "--db", db.url, "-o", "t.xlsx")
        assert outcome.status == 2 * ("the source has changed since run" in outcome.err), outcome.err
        return bool(outcome.status)

    db.put("t", sales(), "id")
    export(cli, db, "t", "--table", "t")
    db.execute("UPDATE t SET size = size + 1e-9 WHERE id = 7")
    assert refused()
    assert cli("run", "--name", "t", "--db", db.url).status == 0
    assert not refused()
    append(db, "t", sales(2, first_id=100))
    assert cli("predict", "t", "--db", db.url).status == 0
    assert refused()
