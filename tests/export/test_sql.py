"""The exported SELECT gives the stored predictions."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from pipeline.export.sql.expressions import chain
from tests.export.scoring import assert_as_stored, check, exported, scored, sql_modes
from tests.sales import append, oracle, sales

LEVELS = ["north", "North ", "O'Brien\\", 'say "hi"; -- %s', "École", "ÉCOLE", "ecole", "東京", "", None]
TERMS = [
    *("x", "n", "twice", "poly(far, 3)", "poly(x, n, 2)", "log(x)", "sqrt(x)", "x:n"),
    *("kind", "C(n)", "C(step)", "x * kind", "kind * shop", "n:shop"),
    *("trend(day)", "year(day)", "month(day)", "weekday(day)", "hour(day)"),
]


def untidy(seed, rows=220):
    """Rows without a target take no part in the fit, so they bring values and spellings that it never saw."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": np.arange(rows),
            "x": random.normal(4, 2.2, rows),
            "n": random.integers(1, 5, rows),
            "far": random.uniform(1e6, 1e6 + 50, rows),
            "step": random.choice([0.1, 1 / 3, -2.5e-7, 1e22], rows),
            "kind": random.choice(np.array(LEVELS, object), rows),
            "shop": random.choice(["a", "B", "c", "rare"], rows, p=[0.45, 0.4, 0.14, 0.01]),
            "day": pd.Timestamp("2020-12-20") + pd.to_timedelta(random.integers(0, 6e12, rows), "us"),
            "weight": random.choice([0, 0.5, 1, 3], rows, p=[0.05, 0.3, 0.35, 0.3]),
        }
    )
    frame["twice"] = 2 * frame["n"] + 1
    frame["y"] = np.exp(random.normal(2, 0.4, rows) + 0.1 * frame["x"])
    for column in ("x", "day", "step"):
        frame.loc[random.random(rows) < 0.04, column] = None
    frame.loc[:9, "y"] = None
    frame.loc[:3, "kind"] = ["unseen", "\tNORTH\u00a0", "E\u0301cOle", " "]
    frame.loc[4:5, "shop"] = ["new", "b "]
    frame.loc[6, "twice"], frame.loc[7, "n"] = 100, 9
    return frame


@st.composite
def models(draw):
    terms = draw(st.lists(st.sampled_from(TERMS), min_size=1, max_size=4, unique=True))
    # Without an intercept, far's powers cannot be shifted, and the stored predictions have only 7 digits.
    ending = " - 1" * (draw(st.booleans()) and "poly(far, 3)" not in terms)
    formula = f"{draw(st.sampled_from(['y', 'log(y)']))} ~ {' + '.join(terms)}{ending}"
    choices = (
        [[], ["--by", "shop"], ["--by", "shop,n"], ["--by", "kind"]],
        [[], ["--missing", "mean"]],
        [[], ["--weights", "weight"], ["--ridge", "2"]],
        [[], ["--where", "id NOT IN (12, 30) -- a comment"]],
    )
    return ["--formula", formula, *(word for options in choices for word in draw(st.sampled_from(options)))]


def test_any_model_scores_as_it_was_stored(db, cli):
    numbers, nulls = itertools.count(), []

    @settings(max_examples=20, phases=[Phase.generate])
    @given(models(), st.integers(0, 1000), st.sampled_from(sql_modes(db)))
    def holds(options, seed, mode):
        table = f"t{next(numbers)}"
        db.put(table, untidy(seed), "id")
        select = exported(cli, db, table, "--table", table, *options)
        found = scored(db, select, mode)
        nulls.append(np.isnan(assert_as_stored(db, table, found)).mean())

    holds()
    assert 0.01 < np.mean(nulls) < 0.3


def test_it_scores_rows_that_came_after_the_export_as_statsmodels_does(db, cli):
    frame, later = sales(), sales(9, seed=2, first_id=100)
    db.put("sales", frame, "id")
    select = exported(cli, db, "sales", "--table", "sales")
    append(db, "sales", later.assign(region=[*later["region"].str.upper()[:-1], "south"]))
    db.execute(f"CREATE VIEW live AS {select}")
    *known, (unseen,) = db.rows("SELECT predicted FROM live WHERE id >= 100 ORDER BY id")
    assert np.ravel(known) == pytest.approx(oracle(frame).predict(later[:-1]).to_numpy(), rel=1e-11)
    assert unseen is None


def test_a_factor_of_thousands_of_levels_with_a_term_nested_in_it(db, cli):
    random = np.random.default_rng(3)
    item = random.integers(0, 2000, 5000)
    frame = pd.DataFrame({"id": range(5000), "item": [f"item {i}" for i in item], "size": item % 7})
    frame = frame.assign(x=random.normal(size=5000), shop=random.integers(0, 2, 5000))
    frame["y"] = (item % 13 + frame["x"] + random.normal(size=5000)).where(frame["id"] >= 100)
    frame.loc[:20, "size"] = 50
    db.put("t", frame, "id")
    for by in ([], ["--by", "shop"]):
        found = check(cli, db, "t", "--table", "t", "--formula", "y ~ x + size + item", *by)
        assert 21 < np.isnan(found).sum() < 100


def test_a_thousand_segments(db, cli):
    random = np.random.default_rng(4)
    frame = pd.DataFrame({"id": range(5000), "x": random.normal(size=5000)})
    frame = frame.assign(shop=[f"s{i}" for i in random.integers(0, 1100, 5000)], y=random.normal(size=5000))
    db.put("t", frame, "id")
    assert not np.isnan(check(cli, db, "t", "--table", "t", "--formula", "y ~ x", "--by", "shop")).any()


def test_more_terms_than_sqlite_allows_in_one_chain(sqlite):
    assert sqlite.value("SELECT " + chain(" + ", [str(i) for i in range(1500)])) == 1500 * 1499 // 2


def test_odd_names_a_query_and_no_key(db, cli):
    names = {"id": "predicted", "size": "a`b\n50%", "region": "giá {0}", "price": "order"}
    db.put("my table", sales().rename(columns=names), "predicted")
    model = ["--target", "order", "--features", "`a``b\n50%`,giá {0}"]
    select = exported(cli, db, "odd", "--table", "my table", *model)
    assert list(scored(db, select).columns) == ["source_predicted", "predicted"]
    assert_as_stored(db, "odd", scored(db, select))
    query = "WITH a AS (SELECT * FROM `my table`)\n\tSELECT `order`, `a``b\n50%` AS x FROM a; "
    check(cli, db, "keyless", "--query", query, "--formula", "order ~ x")
    check(cli, db, "mean", "--query", query, "--formula", "order ~ 1")


def test_a_prediction_too_large_for_a_number_is_null(db, cli):
    frame = sales()
    frame.loc[0, ["size", "price"]] = 1e9, None
    db.put("t", frame, "id")
    assert np.isnan(check(cli, db, "t", "--table", "t", "--formula", "log(price) ~ size")).sum() == 1


def test_mysqls_column_types(mysql, cli):
    mysql.execute(
        "CREATE TABLE t (id INT PRIMARY KEY, y DOUBLE, f FLOAT, d DECIMAL(30,12), b BIT(3), yr YEAR, "
        "u BIGINT UNSIGNED, e ENUM('x', 'É'), cs VARCHAR(5) COLLATE utf8mb4_bin, l TEXT CHARSET latin1, "
        "w CHAR(6) CHARSET utf16, raw VARBINARY(3))"
    )
    random = np.random.default_rng(5)
    choices = (
        *(["0.1", "1234567"], ["1.000000000000", "100000000000000001.5", "100000000000000002.5"]),
        *(["1", "5"], ["1999", "2024"], ["18446744073709551615", "18446744073709551614"], ["'x'", "'É'"]),
        *(["'a'", "'A'", "'a '"], ["'é'", "'É'", "'e'"], ["'ab'", "'İs'", "'Is'"], ["x'00ff'", "x''", "'a'"]),
    )
    rows = (", ".join([str(i), str(random.normal()), *map(random.choice, choices)]) for i in range(120))
    mysql.execute("INSERT INTO t VALUES " + ", ".join(f"({row})" for row in rows))
    formulas = ["y ~ C(f) + C(d) + C(b) + C(yr) + C(u) + e + cs + l + w + raw", "y ~ f + d + b + yr"]
    for formula in formulas:
        assert not np.isnan(check(cli, mysql, "t", "--table", "t", "--formula", formula)).any()


def test_sqlites_loose_types(sqlite, cli):
    sqlite.execute(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, x INTEGER, y REAL)",
        "INSERT INTO t VALUES (1, 1, 2), (2, 2.5, 3), (3, 4, 7), (4, '', 1), (5, 1e999, 1), (6, 7, 9)",
    )
    assert np.isnan(check(cli, sqlite, "t", "--table", "t", "--formula", "y ~ x")).sum() == 2


def test_the_dialect_is_the_sources(mysql, sqlite, cli):
    mysql.put("sales", sales(), "id")
    both = ["--db", mysql.url, "--results-db", sqlite.url]
    assert cli("run", "--table", "sales", *both).status == 0
    assert_as_stored(sqlite, "sales", scored(mysql, cli("export", "sales", "--format", "sql", *both).out))
    refused = cli("export", "sales", "--format", "sql", "--db", sqlite.url)
    assert refused.status == 2, refused.err
    assert "Pass that as --db" in refused.err
