"""The target, the features and the key, where none is given."""

import numpy as np
import pandas as pd
import pytest

import pipeline
from tests.sales import sales


def summary(db, frame, **options):
    db.put("t", frame)
    return pipeline.run("t", db=db.url, **options).summary


def numbers(*names):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(20, len(names))), columns=names)


@pytest.mark.parametrize(
    ("names", "target"),
    [
        (["price", "Weekly_Sales", "total"], "Weekly_Sales"),
        (["sales", "Y", "x"], "Y"),
        (["unitPrice", "surprise", "yield"], "unitPrice"),
        (["sales_id", "Total Amount", "price"], "Total Amount"),
        (["salesRepEmployeeNumber", "sales_zip", "SalesKey", "amount", "x"], "amount"),
        (["sales_week", "sales_per_week", "x"], "sales_per_week"),
    ],
)
def test_the_target_is_chosen_by_its_name(sqlite, names, target):
    assert summary(sqlite, numbers(*names))["target"] == target


@pytest.mark.parametrize(
    ("names", "listed"), [(["sales", "revenue", "price"], "sales, revenue."), ("ab", "a, b.")]
)
def test_an_unclear_target_is_asked_for(sqlite, names, listed):
    with pytest.raises(pipeline.InputError, match=listed):
        summary(sqlite, numbers(*names))


def test_a_number_with_many_gaps_is_a_feature_if_they_are_filled(sqlite):
    frame = numbers("y", "x", "gaps", "empty").assign(empty=np.nan)
    frame.loc[:5, "gaps"] = None
    assert summary(sqlite, frame, missing="mean")["formula"] == "y ~ x + gaps"


def test_what_is_left_out_and_why(db):
    frame = sales(120).assign(
        store_no=np.arange(120) % 5,
        comment=[f"note {i % 100}" for i in range(120)],
        day=[f"{13 + i % 9}/01/2024" for i in range(120)],
        sparse=[None if i < 7 else i * i for i in range(120)],
        nearly_full=[None if i < 6 else i * i for i in range(120)],
        line=np.arange(120, 0, -1),
    )
    found = summary(db, frame)
    assert found["formula"] == "price ~ size + region + nearly_full"
    assert found["left_out"] == {
        "id": "the key",
        "store_no": "an id",
        "comment": "text with more than 50 values",
        "day": "a date",
        "sparse": "missing in 6% of rows",
        "line": "only counts the rows",
    }


def test_a_counter_is_a_feature_if_it_is_the_only_one(sqlite):
    assert summary(sqlite, numbers("y").assign(x=range(1, 21)))["formula"] == "y ~ x"


def test_the_key_is_the_first_id_that_is_unique(db):
    frame = sales().drop(columns="id").assign(shop_id=np.arange(60) % 9, order_no=np.arange(60) * 7)
    assert summary(db, frame)["key"] == ["order_no"]


def test_segment_and_time_make_a_key(db):
    frame = sales().assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(60) // 3, "D"))
    assert summary(db, frame, by="region", time="day")["key"] == ["region", "day"]


def test_an_id_that_the_collation_repeats_is_no_key(mysql):
    frame = sales().assign(id=["é", *(f"k{i}" for i in range(58)), "E "])
    assert summary(mysql, frame)["key"] == []
