import datetime
import uuid

import numpy as np
import pyarrow as pa
import pytest

from dbautoml.errors import DataError, InvalidArgument, LimitExceeded

ROWS = 120
ORDER = np.random.default_rng(0).permutation(ROWS).tolist()
LABELS = [i % 2 == 0 for i in range(ROWS)]
DAYS = [datetime.date(2024, 1, 1) + datetime.timedelta(3 * i) for i in ORDER]


@pytest.mark.parametrize(
    ("name", "values", "kind", "used"),
    [
        ("x", ORDER, "identifier", False),
        ("x", [str(i) for i in ORDER], "identifier", False),
        ("customer_id", [2**60 + 977 * i for i in ORDER], "identifier", False),
        ("x", [str(uuid.UUID(int=i)) for i in ORDER], "identifier", False),
        ("income", [1000 + 977 * i for i in ORDER], "number", True),
        ("store_id", [i % 7 for i in ORDER], "number", True),
        ("x", [f"the {i}th of many long notes" for i in ORDER], "text", True),
        ("x", [" " if i < 5 else f"1,{i:03}.50" for i in ORDER], "number", True),
        ("x", [f"1.{i:03},5" for i in ORDER], "number", True),
        ("x", ["unknown" if i < 9 else f"{i}.5" for i in ORDER], "number", True),
        ("x", [("2", "4", "5more")[i % 3] for i in ORDER], "category", True),
        ("x", [("007", "7", "12")[i % 3] for i in ORDER], "category", True),
        ("x", DAYS, "date", True),
        ("x", [day.isoformat() for day in DAYS], "date", True),
        ("x", [f"{day:%d/%m/%Y} 10:30" for day in DAYS], "date", True),
        ("x", [f"{day:%b %d, %Y}" for day in DAYS], "date", True),
        ("x", [[i] for i in ORDER], "other", False),
        ("x", [b"x"] * ROWS, "other", False),
        ("x", [None] * ROWS, "other", False),
        ("x", [" "] * ROWS, "category", False),
        ("x", [float("inf")] * ROWS, "number", False),
        ("x", [None if i % 2 else 1.0 for i in ORDER], "number", True),
    ],
)
def test_columns_are_typed_by_what_they_hold(read, name, values, kind, used):
    (verdict,) = read({name: values, "y": LABELS}).verdicts
    assert (verdict.type, verdict.column is not None) == (kind, used)
    assert used or verdict.reason


def test_text_numbers_and_dates_get_their_right_values(read):
    reading = read(
        {"a": ["1.234,5", "7,25"] * 2, "b": ["13/02/1970", "02/01/1970"] * 2, "y": LABELS[:4]}
    )
    assert reading.values[0].tolist() == [1234.5, 7.25] * 2
    assert (reading.values[1] / 86400).tolist() == [43, 1] * 2
    assert not reading.verdicts[1].doubt


def test_a_date_that_reads_both_ways_is_doubted(read):
    (verdict,) = read({"x": ["01/02/2024", "03/04/2024"] * 2, "y": LABELS[:4]}).verdicts
    assert "day first or month first" in verdict.doubt


def test_options_overrule_the_guesses(read):
    columns = {"a": ORDER, "b": [i % 5 for i in ORDER], "c": DAYS, "w": [1, 2] * 60, "y": LABELS}
    reading = read(columns, types={"a": "number", "b": "category"}, exclude=("c",), weight="w")
    assert [(c.name, c.kind) for c in reading.columns] == [("a", "number"), ("b", "category")]
    assert reading.target.weight[:2] == pytest.approx([2 / 3, 4 / 3])


@pytest.mark.parametrize(
    ("labels", "options", "task", "classes"),
    [
        (["stay"] * 5 + ["leave"], {}, "binary", ("stay", "leave")),
        (["Yes"] * 5 + ["No"], {}, "binary", ("No", "Yes")),
        ([True] * 5 + [False], {}, "binary", ("false", "true")),
        ([1] * 5 + [-1], {}, "binary", ("-1", "1")),
        (["a"] * 5 + ["b"], {"positive": "a"}, "binary", ("b", "a")),
        (["007", "7", "None", "", None], {}, "multiclass", ("007", "7", "None")),
        ([10, 9, 2] * 5, {}, "multiclass", ("2", "9", "10")),
        ([10, 9, 2] * 5, {"metric": "mae"}, "regression", ()),
        ([0.5, 1.5, 2.5] * 5, {}, "regression", ()),
        ([1, 2, 3, 4, 5], {}, "regression", ()),
        (["1,200.5", "3", "4"], {"task": "regression"}, "regression", ()),
    ],
)
def test_the_task_and_classes_follow_the_target(read, labels, options, task, classes):
    target = read({"y": labels}, **options).target
    assert (target.task, target.classes) == (task, classes)


@pytest.mark.parametrize(
    ("columns", "options", "complaint"),
    [
        ({"y": pa.array([], pa.int64())}, {}, "no rows"),
        ({"y": [float("nan"), None]}, {}, "NULL in every row"),
        ({"y": ["a", "a", None]}, {}, "only one value, 'a'"),
        ({"y": list("abc")}, {"task": "binary"}, "two values"),
        ({"y": list("abc")}, {"task": "regression"}, '"y"'),
        ({"y": list("abc")}, {"metric": "auc"}, "does not suit"),
        ({"y": list("ab")}, {"positive": "c"}, "'c' is not in the target"),
        ({"y": [-1.5, 2, 3]}, {"metric": "rmsle"}, "negatives"),
        ({"y": np.arange(20).astype("datetime64[D]")}, {}, "20 different dates"),
        ({"y": np.arange(20).astype("datetime64[D]")}, {"metric": "mae"}, "holds dates"),
        ({"y": [f"c{i}" for i in range(1001)]}, {}, "limit is 1,000"),
        ({"y": [f"{i}.5" for i in range(100)]}, {}, "different numbers"),
        ({"y": list("ab"), "w": [1, -1]}, {"weight": "w"}, "NULL or negative"),
        ({"y": list("ab"), "g": [1, 1]}, {"group": "g"}, "only one value"),
        ({"y": list("ab"), "t": [1, 1]}, {"time": "t"}, "two different dates"),
    ],
)
def test_a_target_that_cannot_be_learned_is_refused(read, columns, options, complaint):
    with pytest.raises((DataError, InvalidArgument, LimitExceeded), match=complaint):
        read(columns, **options)
