"""The main job on real tables and files."""

import numpy as np
import pytest

import pipeline
from tests.sales import estimates, oracle

pytestmark = pytest.mark.reference


def assert_coefficients(db, model, expected):
    named = {term.replace("[T.", "["): value for term, value in expected.params.items()}
    assert estimates(db, model) == pytest.approx(named, rel=1e-9, abs=0)


def test_the_lesson_table_with_no_options(mysql, shared, cli):
    mysql.restore(shared / "real" / "purchasehistory.sql.gz")
    mysql.execute("RENAME TABLE purchasehistory TO retails")
    assert cli("run", "--db", mysql.url, "--table", "retails").status == 0
    join = "SELECT COUNT(*) FROM retails r JOIN retails_predictions p USING (invoice_no) WHERE price = actual"
    assert mysql.value(join) == mysql.value("SELECT COUNT(*) FROM retails_predictions") == 99_457
    with mysql.connect() as connection, connection.cursor() as cursor:
        cursor.execute(f"EXPLAIN FORMAT=TRADITIONAL {join}")
        assert "eq_ref" in [
            row[[c[0] for c in cursor.description].index("type")] for row in cursor.fetchall()
        ]
    assert mysql.value("SELECT rmse FROM retails_metrics WHERE split = 'test'") < 1e-6
    assert mysql.value("SELECT MIN(predicted_low) FROM retails_predictions") >= 0


def test_the_lesson_table_with_the_plain_model(mysql, shared, cli):
    mysql.restore(shared / "real" / "purchasehistory.sql.gz")
    mysql.execute("RENAME TABLE purchasehistory TO retails")
    assert cli("run", "--db", mysql.url, "--table", "retails", "--formula", "price ~ .").status == 0
    formula = "price ~ gender + age + category + quantity + payment_method + shopping_mall"
    assert_coefficients(mysql, "retails", oracle(mysql.frame("SELECT * FROM retails"), formula))
    stored = mysql.value("SELECT mse FROM retails_metrics WHERE split = 'train'")
    assert stored == pytest.approx(
        mysql.value("SELECT AVG(residual * residual) FROM retails_predictions"), rel=1e-12
    )
    coverages = mysql.rows(
        "SELECT AVG(price BETWEEN predicted_low AND predicted_high) "
        "FROM retails JOIN retails_predictions USING (invoice_no) GROUP BY category"
    )
    assert min(coverages)[0] >= 0.78


@pytest.mark.parametrize(
    ("name", "coefficients", "mse", "rmse"),
    [
        ("color_quality", [1.75140365857, 4.89528836451, 3.75841548294], 25.2142099407, 5.02137530371),
        (
            "exercise",
            [22.1265450093, -1.60434101776, -0.170119179741, 16.3975083063],
            296.513563305,
            17.2195691963,
        ),
    ],
)
def test_the_lessons_with_no_options(db, shared, cli, name, coefficients, mse, rmse):
    assert cli("load", shared / "lessons" / f"{name}.csv", "--table", "t", "--db", db.url).status == 0
    result = pipeline.run("t", db=db.url)
    np.testing.assert_allclose(result.coefficients["estimate"], coefficients, rtol=1e-11)
    assert db.rows("SELECT mse, rmse FROM t_metrics WHERE split = 'train'") == [
        pytest.approx((mse, rmse), rel=1e-11)
    ]


def test_a_query_that_joins_four_tables(mysql, shared):
    mysql.restore(shared / "real" / "sakila.sql.gz")
    query = """
        SELECT p.payment_id, p.amount, f.rental_rate, f.length, f.rating, f.rental_duration
        FROM payment p JOIN rental r USING (rental_id)
        JOIN inventory i USING (inventory_id) JOIN film f USING (film_id)
    """
    result, rows = pipeline.run(query=query, name="m", db=mysql.url), mysql.frame(query)
    assert (result.summary["key"], len(result.predictions())) == (["payment_id"], len(rows))
    assert_coefficients(mysql, "m", oracle(rows, "amount ~ rental_rate + length + rating + rental_duration"))


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("lessons/quadratic.csv", None),
        ("lessons/descent.csv", None),
        ("real/Advertising.csv", 200),
        ("real/Walmart_Store_sales.csv", 6435),
        ("real/bigmart_train.csv", 8523),
        ("real/superstore_semicolon_decimalcomma.csv", 9994),
        ("real/supermarkt_sales.xlsx", 1000),
    ],
)
def test_a_loaded_file_fits(db, shared, cli, name, rows):
    loaded = cli("load", shared / name, "--table", "t", "--db", db.url, "--json").json
    train = pipeline.run("t", db=db.url).metrics.iloc[0]
    assert db.value("SELECT COUNT(*) FROM t_predictions") == loaded["rows"] == (rows or loaded["rows"])
    assert train["mse"] == pytest.approx(
        db.value("SELECT AVG(residual * residual) FROM t_predictions"), rel=1e-12, abs=1e-20
    )
    assert train["rmse"] < train["baseline_rmse"]
