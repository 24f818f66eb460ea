"""A value reads the same from any type, as a column or alone."""

import math
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbautoml.errors import DataError, UnknownColumn
from dbautoml.manifest import NULL_TEXT, Column
from dbautoml.scoring import values
from dbautoml.scoring.columns import as_text, is_blank, parse_dates, parse_numbers, read_column

NAN = math.nan
NUMBER, DATE, CATEGORY = Column("x", "number"), Column("x", "date"), Column("x", "category")
READ_ONE = {
    "number": values.read_number,
    "date": values.read_date,
    "category": values.read_category,
}
seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def read_both_ways(array, column):
    """The column's values, having checked that a slice and single values read alike."""
    read = read_column(pa.concat_arrays([array, array])[len(array) :], column)
    read = read.to_pylist() if column.kind == "category" else read.tolist()
    np.testing.assert_equal([READ_ONE[column.kind](v, column) for v in array.to_pylist()], read)
    return read


def from_duckdb(expression):
    return duckdb.sql(f"SELECT unnest([{expression}, NULL]) AS x").to_arrow_table()["x"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (7, 7),
        (True, 1),
        (2**62 + 1, 2.0**62),
        (math.inf, NAN),
        (Decimal("0.30"), 0.3),
        (Decimal("-12345678901234567890.123"), -12345678901234567890.123),
        (time(1, 2, 3, 500_000), 3723.5),
        (timedelta(days=1, seconds=5), 86_405),
        (" 1,234.50 ", 1234.5),
        ("12,34,567", 1234567),
        ("-$12.00", -12),
        ("12 %", 12),
        ("+1e-3", 0.001),
        ("1e999", NAN),
        ("$1e-999", 0),
        (" ", NAN),
        ("N/A", NAN),
        ("-Infinity", NAN),
        ("true", 1),
        ("1 year 2 mons 3 days -04:00:00", 31_557_600 + 63 * 86_400 - 14_400),
    ],
)
def test_numbers(value, expected):
    np.testing.assert_equal(read_both_ways(pa.array([value, None]), NUMBER), [expected, NAN])


def test_words_that_stood_for_null_in_the_fit():
    for kind in ("number", "date"):
        column = Column("x", kind, missing_words=("Not known",))
        assert np.isnan(read_both_ways(pa.array(["not known ", "Not known"]), column)).all()


def test_a_whole_number_too_large_for_a_double_is_missing():
    assert math.isnan(values.read_number(10**400, NUMBER))


def test_decimal_comma():
    column = Column("x", "number", decimal_comma=True)
    assert read_both_ways(pa.array(["1.234,5", "1 234,5 €", "7"]), column) == [1234.5, 1234.5, 7]


def test_single_precision_makes_bits_and_digits_agree():
    column = Column("x", "number", single_precision=True)
    for array in (pa.array([0.1], pa.float32()), pa.array([0.1]), pa.array([Decimal("0.1")])):
        assert read_both_ways(array, column) == [float(np.float32(0.1))]
    assert math.isnan(read_both_ways(pa.array([1e300]), column)[0])


@pytest.mark.parametrize(
    ("value", "date_format", "expected"),
    [
        (date(1970, 1, 2), None, 86_400),
        (datetime(1969, 12, 31, 23, 59, 59, 250_000), None, -0.75),
        (datetime(1970, 1, 2, tzinfo=UTC), None, 86_400),
        ("1970-01-02T05:30:00.5+05:30", None, 86_400.5),
        ("1970-01-01 00:00:00-02", None, 7200),
        ("2/1/1970", "%d/%m/%Y", 86_400),
        ("1970-01-02", "%d/%m/%Y", 86_400),
        ("January 2, 70 12:01 AM", "%B %d, %y %I:%M %p", 86_460),
        (19700102, "%Y%m%d", 86_400),
        ("infinity", None, NAN),
        ("0044-03-15 BC", None, NAN),
    ],
)
def test_dates(value, date_format, expected):
    column = Column("x", "date", date_format=date_format)
    np.testing.assert_equal(read_both_ways(pa.array([value, None]), column), [expected, NAN])


@pytest.mark.parametrize(
    ("expression", "column", "expected"),
    [
        ("'infinity'::date", DATE, NAN),
        ("'-infinity'::timestamp", DATE, NAN),
        ("'infinity'::timestamp_ns", DATE, NAN),
        ("'1970-01-02'::timestamp_s", DATE, 86_400),
        ("interval '14 months 3 days 1 second'", NUMBER, 31_557_600 + 63 * 86_400 + 1),
        ("7::hugeint", NUMBER, 7),
        ("0.3::decimal(4, 1)", NUMBER, 0.3),
        ("'7'::enum('7', '8')", NUMBER, 7),
    ],
)
def test_duckdb_types(expression, column, expected):
    np.testing.assert_equal(read_column(from_duckdb(expression), column), [expected, NAN])


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (7, "7"),
        (70.0, "70"),
        (Decimal("70.00"), "70"),
        (Decimal("0.0000000000"), "0"),
        (-0.0, "0"),
        (1e-7, "0.0000001"),
        (1e21, "1" + "0" * 21),
        (NAN, NULL_TEXT),
        (False, "false"),
        ("007", "007"),
        (" char(8) ", "char(8)"),
        (date(2020, 1, 2), "2020-01-02"),
        (datetime(2020, 1, 2), "2020-01-02"),
        (datetime(2020, 1, 2, 3, tzinfo=UTC), "2020-01-02T03:00:00"),
        (time(3, 4), "03:04:00"),
        (uuid.UUID(int=255), "00000000-0000-0000-0000-0000000000ff"),
    ],
)
def test_categories(value, expected):
    assert read_both_ways(pa.array([value, None]), CATEGORY) == [expected, NULL_TEXT]


def test_wrappers_do_not_matter():
    text = pa.array(["a", None, "b"])
    chunked = pa.chunked_array([text[:1], text[1:]])
    for array in (text.dictionary_encode(), text.cast(pa.string_view()), chunked):
        assert as_text(array).to_pylist() == ["a", None, "b"]


def test_a_column_of_no_type_is_all_missing():
    assert read_both_ways(pa.nulls(1), CATEGORY) == [NULL_TEXT]
    assert np.isnan([read_both_ways(pa.nulls(1), column) for column in (NUMBER, DATE)]).all()


@pytest.mark.parametrize(
    ("value", "column"),
    [
        ("abc", NUMBER),
        ("1,5", NUMBER),
        (date(2020, 1, 1), NUMBER),
        ("2021-02-30", DATE),
        (5, DATE),
        ([1], CATEGORY),
    ],
)
def test_unreadable_values_name_the_column(value, column):
    with pytest.raises(DataError, match='"x"'):
        read_column(pa.array([None, value]), column)
    with pytest.raises(DataError, match='"x"'):
        READ_ONE[column.kind](value, column)


def test_inference_is_lenient():
    text = pa.array(["1", "abc", " n/a", None, "1970-01-01"])
    np.testing.assert_equal(parse_numbers(text), [1, NAN, NAN, NAN, NAN])
    np.testing.assert_equal(parse_dates(text), [NAN, NAN, NAN, NAN, 0])
    assert is_blank(text).tolist() == [False, False, True, True, False]


def test_columns_match_exactly_and_then_ignoring_case():
    columns = [Column("age", "number"), Column("Plan", "category")]
    assert values.match_columns(columns, ["PLAN", "Age", "age"]) == [2, 0]
    with pytest.raises(UnknownColumn, match=r'"Plan".*Did you mean "plans"'):
        values.match_columns(columns, ["age", "plans"])
    with pytest.raises(UnknownColumn, match="2 columns"):
        values.match_columns(columns, ["AGE", "Age", "Plan"])


@seeded
@given(st.text("0123456789.,-+e$% ", max_size=7), st.booleans())
def test_number_text_reads_alike_alone_and_in_any_company(text, decimal_comma):
    column = Column("x", "number", decimal_comma=decimal_comma)
    try:
        expected = values.read_number(text, column)
    except DataError:
        with pytest.raises(DataError):
            read_column(pa.array([text]), column)
    else:
        for company in ("1", "$1"):
            np.testing.assert_equal(read_column(pa.array([text, company]), column), [expected, 1])


@seeded
@given(st.datetimes(datetime(1700, 1, 1), datetime(2250, 1, 1)))
def test_a_moment_reads_alike_as_text_and_as_any_timestamp(moment):
    expected = (moment - datetime(1970, 1, 1)).total_seconds()
    for array in (pa.array([moment], pa.timestamp("ns")), pa.array([moment.isoformat()])):
        assert read_column(array, DATE).tolist() == [expected]
    assert read_both_ways(pa.array([moment]), DATE) == [expected]


@seeded
@given(st.decimals(-(10**12), 10**12, places=4))
def test_a_decimal_reads_as_its_nearest_double(number):
    assert read_both_ways(pa.array([number]), NUMBER) == [float(number)]
    assert read_both_ways(pa.array([number]), CATEGORY) == [values.spell(number)]
