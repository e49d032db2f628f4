"""Dates, periods and forecasts in the exported SELECT."""

import numpy as np
import pandas as pd
import pytest

from tests.export.scoring import assert_as_stored, check, exported, scored
from tests.sales import append

TREND = "--formula", "sales ~ trend(day)"
DETECTED = [
    *("%-d/%-m/%Y", "%m-%d-%y", "%Y%m%d", "%Y-%m", "%Y년 %m월 %d일", "%A, %B %d, %Y", "%d-%b-%y"),
    *("%Y-%m-%dT%H:%M:%S.%f", "%d.%m.%Y %-H:%M", "%m/%d/%Y %-I:%M:%S %p", "%Y-%m-%d %H:%M:%S-09:30"),
    *("%Y-%m-%dT%H:%M+0700", "%Y-%m-%dT%H:%M:%SZ"),
]


def moments(rows, seed=1):
    random = np.random.default_rng(seed)
    return pd.Timestamp("1999-12-01") + pd.to_timedelta(random.integers(0, 4e13, rows), "us")


def test_text_dates_in_every_style(db, cli):
    columns = {f"d{i}": moments(150, i).strftime(pattern) for i, pattern in enumerate(DETECTED)}
    frame = pd.DataFrame({"id": range(150), "y": np.random.default_rng(2).normal(size=150), **columns})
    frame.loc[:2, list(columns)] = np.array([[None], [""], ["0000-00-00"]]).repeat(len(columns), axis=1)
    db.put("t", frame.assign(whole=moments(150, 99).strftime("%Y%m%d").astype(int)), "id")
    names = ["whole", *columns]
    for some, part in ((names[:7], "week(d0)"), (names[7:], "hour(d10)")):
        formula = "y ~ " + " + ".join([part, *(f"trend({name})" for name in some)])
        assert np.isnan(check(cli, db, "t", "--table", "t", "--formula", formula)).sum() == 3


def test_formats_that_the_user_gave(db, cli):
    for i, pattern in enumerate(["%d%b%Y", "%Y%m%d%H%M%S", "%d.%m.%Y %H.%M"]):
        frame = pd.DataFrame({"id": range(40), "y": np.arange(40.0), "d": moments(40).strftime(pattern)})
        db.put(f"t{i}", frame, "id")
        check(cli, db, "t", "--table", f"t{i}", "--formula", "y ~ trend(d)", "--date-format", pattern)


def test_a_format_that_sql_cannot_read_is_refused(sqlite, cli):
    sqlite.put("t", pd.DataFrame({"y": np.arange(40.0), "d": moments(40).strftime("%Y/%j")}))
    options = ["--table", "t", "--formula", "y ~ trend(d)", "--date-format", "%Y/%j", "--db", sqlite.url]
    assert cli("run", *options).status == 0
    refused = cli("export", "t", "--format", "sql", "--db", sqlite.url)
    assert (refused.status, refused.out) == (2, "")
    assert "SQL cannot read d, whose dates are written %Y/%j" in refused.err


def test_later_text_that_is_no_date_gets_null(db, cli):
    db.put(
        "t",
        pd.DataFrame({"id": range(40), "y": np.arange(40.0), "d": moments(40).strftime("%d/%m/%Y")}),
        "id",
    )
    select = exported(cli, db, "t", "--table", "t", "--formula", "y ~ trend(d)")
    later = ["29/02/2024", "29/02/2100", "31/04/2024", "01/13/2024", "soon", "1/1/24"]
    append(db, "t", pd.DataFrame({"id": range(100, 106), "y": 0.0, "d": later}))
    found = scored(db, select).set_index("id")["predicted"].sort_index()
    assert found.loc[100:].isna().tolist() == [False, *[True] * 5]


def test_mysqls_zero_dates(mysql, cli):
    values = [
        "2016-01-05",
        "2016-03-09",
        "2016-02-29",
        "2017-01-01",
        "0000-00-00",
        "2016-00-00",
        "2016-02-30",
    ]
    mysql.execute(
        "SET sql_mode = 'ALLOW_INVALID_DATES'",
        "CREATE TABLE t (id INT PRIMARY KEY, y DOUBLE, d DATE)",
        "INSERT INTO t VALUES " + ", ".join(f"({i}, {i * i}, '{day}')" for i, day in enumerate(values)),
    )
    select = exported(cli, mysql, "t", "--table", "t", "--formula", "y ~ trend(d)")
    for mode in ("", "TRADITIONAL"):
        assert np.isnan(assert_as_stored(mysql, "t", scored(mysql, select, mode))).sum() == 3


def transactions(as_text):
    """Whole weeks and months, with periods in which the small shop sells nothing."""
    random, days = np.random.default_rng(6), pd.date_range("2021-02-01", "2022-07-31")
    day = pd.DatetimeIndex([*days, *random.choice(days, 300)])
    frame = pd.DataFrame(
        {
            "id": range(len(day)),
            "day": day.strftime("%d/%m/%Y") if as_text else day.date,
            "shop": random.choice(["big", "BIG", "small"], len(day), p=[0.7, 0.27, 0.03]),
            "units": random.integers(1, 9, len(day)),
        }
    )
    return frame.assign(sales=3 * frame["units"] + random.normal(size=len(day)))


@pytest.mark.parametrize(
    ("as_text", "options"),
    [
        (True, ["--every", "week", "--by", "shop", "--horizon", "6", *TREND]),
        (False, ["--every", "week", "--week-start", "sunday", "--horizon", "2", *TREND]),
        (True, ["--every", "week", "--week-start", "wednesday", "--horizon", "2", *TREND]),
        (False, ["--every", "day", "--horizon", "10", *TREND]),
        (False, ["--every", "week", "--by", "shop", "--formula", "sales ~ units + trend(day)"]),
        (True, ["--every", "month", "--formula", "sales ~ units"]),
    ],
)
def test_periods_and_their_forecast(db, cli, as_text, options):
    db.put("t", transactions(as_text), "id")
    check(cli, db, "t", "--table", "t", "--time", "day", *options)


@pytest.mark.parametrize(("spelling", "key"), [(None, "id"), ("%d-%m-%Y", None)])
def test_the_forecast_of_a_table_with_a_row_a_period(db, cli, spelling, key):
    weeks = pd.date_range("2022-01-07", periods=30, freq="7D").repeat(2)
    frame = pd.DataFrame({"week": weeks.strftime(spelling) if spelling else weeks.date, "store": [1, 2] * 30})
    frame["sales"] = np.arange(60) + np.random.default_rng(7).normal(size=60)
    db.put("t", frame.assign(id=range(60)) if key else frame, key)
    options = "--time", "week", "--by", "store", "--horizon", "4", "--formula", "sales ~ trend(week)"
    assert len(check(cli, db, "t", "--table", "t", *options)) == 68


def test_a_forecast_has_the_planned_rows_and_fills_in_the_rest(db, cli):
    weeks = pd.date_range("2022-01-07", periods=32, freq="7D").repeat(2)
    frame = pd.DataFrame({"week": weeks.date, "store": [1, 2] * 32, "sales": np.arange(64.0) ** 1.1})
    frame.loc[60:, "sales"] = None
    db.put("t", frame.drop([60, 63]))
    options = "--time", "week", "--by", "store", "--horizon", "4", "--formula", "sales ~ trend(week)"
    assert len(check(cli, db, "t", "--table", "t", *options)) == 68


@pytest.mark.parametrize("every", [[], ["--every", "week"]])
def test_a_series_that_has_ended_keeps_the_runs_forecast(db, cli, every):
    weeks = pd.date_range("2022-01-03", periods=50, freq="7D").repeat(2)
    frame = pd.DataFrame(
        {"day": weeks.date, "store": ["open", "shut"] * 50, "sales": 50 + np.arange(100) ** 0.5}
    )
    db.put("t", frame[(frame["store"] == "open") | (frame.index < 60)])
    check(cli, db, "t", "--table", "t", "--time", "day", "--by", "store", "--horizon", "3", *TREND, *every)
    assert db.value("SELECT COUNT(*) FROM t_predictions WHERE note = 'the series has ended'") == 3


def test_the_forecaster_has_a_csv_but_no_formula_to_export(sqlite, cli):
    sqlite.put("t", transactions(False), "id")
    ran = cli("run", "--db", sqlite.url, "--table", "t", "--time", "day", "--every", "week", "--horizon", "4")
    assert ran.status == 0, ran.err
    for file in ("t.sql", "t.xlsx"):
        refused = cli("export", "t", "--db", sqlite.url, "-o", file)
        assert refused.status == 2
        assert "built-in forecaster" in refused.err
    assert cli("export", "t", "--db", sqlite.url, "--format", "csv").out.count('"forecast"') == 4


def test_a_model_that_stores_no_fitted_rows_is_exported(db, cli):
    db.put("t", transactions(False), "id")
    options = "--time", "day", "--every", "month", "--store", "scored", *TREND
    assert len(scored(db, exported(cli, db, "t", "--table", "t", *options))) == 18
    assert len(cli("export", "t", "--db", db.url, "--format", "csv").out.splitlines()) == 1


def test_later_periods_and_new_segments_are_scored(db, cli):
    db.put("t", transactions(False), "id")
    options = ["--time", "day", "--every", "month", "--by", "shop", "--formula", "sales ~ trend(day)"]
    select = exported(cli, db, "t", "--table", "t", *options)
    later = pd.date_range("2022-08-01", "2022-08-31").date
    shops = np.resize(["big", "small", "new", "newer"], 31)
    append(
        db,
        "t",
        pd.DataFrame({"id": range(9000, 9031), "day": later, "shop": shops, "units": 1, "sales": 2.0}),
    )
    assert cli("predict", "t", "--db", db.url).status == 0
    # Each shop's months begin with its first sale.
    months = scored(db, select)["shop"].str.lower().value_counts().to_dict()
    assert months == {"big": 19, "small": 17, "new": 1, "newer": 1}
    assert_as_stored(db, "t", scored(db, select))
