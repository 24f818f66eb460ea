"""The parsers of budgets, references, names and options."""

import json
import random
from contextlib import suppress
from dataclasses import fields

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbautoml.budget import parse_budget
from dbautoml.errors import AutoMLError, InvalidArgument, LimitExceeded
from dbautoml.forecasting import options as forecast_options
from dbautoml.options import FitOptions, parse_options
from dbautoml.quoting import identifier, split_name
from dbautoml.references import Reference
from dbautoml.session import Source, SourceColumn

quick = settings(max_examples=200, derandomize=True, deadline=None)
SOURCE = Source(
    "t", "main.t", "t", tuple(SourceColumn(n, "text", "text") for n in ("Zip", "a", "A"))
)
BUDGETS = {
    "90 s": 90,
    "5 min": 300,
    "1h30m": 5400,
    "00:05:00": 300,
    "1:30": 5400,
    "1:30.5": 90.5,
    "45": 45,
    "1.5 Hours": 5400,
    "@ 2 mins 3 secs": 123,
    "1 day 01:00:00": 90_000,
    "1 01:00:00": 90_000,
    "1 hour -15 minutes": 2700,
    "PT1M30S": 90,
    "P1DT1H": 90_000,
    "500ms": 0.5,
}


@pytest.mark.parametrize(("text", "seconds"), BUDGETS.items())
def test_budgets(text, seconds):
    assert parse_budget(text) == seconds


def test_postgres_reads_those_budgets_alike(postgres_url):
    with psycopg.connect(postgres_url) as connection:
        for text, seconds in BUDGETS.items():
            read = connection.execute("SELECT extract(epoch FROM %s::interval)", [text])
            assert read.fetchone() == (seconds,)


@pytest.mark.parametrize("text", ["", "min", "5 5", "-5 s", "0", "1:99", "P", "9 years", "1" * 999])
def test_bad_budgets(text):
    with pytest.raises(InvalidArgument, match="budget"):
        parse_budget(text)


@quick
@given(st.text("0123456789 .:-+@smhdptinago", max_size=12))
def test_any_budget_is_positive_or_refused(text):
    with suppress(InvalidArgument):
        assert parse_budget(text) > 0


UNITS = ["ms", "s", "sec", "min", "minutes", "h", "hours", "d", "days", "week"]


def test_postgres_reads_any_budget_that_it_takes_alike(postgres_url):
    generator, compared = random.Random(0), 0
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        for _ in range(400):
            amounts = generator.choices(["1", "20", "2.5", ".5", "-1", "+3"], k=3)
            terms = [f"{n}{generator.choice(['', ' '])}{generator.choice(UNITS)}" for n in amounts]
            # Postgres lets a clock time overwrite the hours of a fraction, so the two stay apart.
            clocks = [] if "." in "".join(terms) else ["1:02:03", "4:05"]
            terms = generator.sample([*terms, *clocks, "7"], generator.randint(1, 3))
            with suppress(psycopg.DataError):
                read = "SELECT extract(epoch FROM %s::interval)::float8"
                (seconds,) = connection.execute(read, [" ".join(terms)]).fetchone()
                if seconds > 0:
                    compared += 1
                    assert parse_budget(" ".join(terms)) == pytest.approx(seconds), terms
    assert compared > 100


@quick
@given(st.text("ab@01 '", max_size=6))
def test_a_reference_prints_as_it_was_written(text):
    with suppress(InvalidArgument):
        assert str(Reference.parse(text)) == text


@quick
@given(st.lists(st.text(min_size=1), min_size=1, max_size=3))
def test_a_quoted_name_splits_into_its_parts(parts):
    assert split_name(identifier(*parts), fold=True) == tuple(parts)


def test_options_take_the_sources_spelling():
    given = {"exclude": "zip", "types": {"ZIP": "category"}, "weight": "A", "positive": True}
    assert parse_options(
        json.dumps(given | {"memory": "1.5 GB", "time": None}), SOURCE
    ) == FitOptions(
        exclude=("Zip",), types={"Zip": "category"}, weight="A", positive="true", memory=3 * 2**29
    )


def test_no_caller_sets_the_administrators_list_of_encoders():
    with pytest.raises(InvalidArgument, match='No such option: "encoders"'):
        parse_options('{"encoders": ["/etc"]}', SOURCE)


def test_overlong_options_are_refused():
    with pytest.raises(LimitExceeded):
        parse_options(" " * 5_000_000, SOURCE)


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["a", "4 GB", "tune"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("aZ"), inner),
    max_leaves=3,
)


@quick
@given(
    st.sampled_from([each.name for each in fields(FitOptions) if each.name != "encoders"]), VALUES
)
def test_any_value_of_any_option_is_taken_or_named(key, value):
    try:
        parse_options(json.dumps({key: value}), SOURCE)
    except AutoMLError as error:
        assert f'option "{key}" takes' in str(error) or "No such column" in str(error)


OPTIONS = '{"exclude": ["Zip"], "types": {"a": "date"}, "memory": "4 GB", "positive": 1, "seed": 5}'
SPLINTERS = [*'{}[]",: \\', "", "NaN", "1e999", r"\u0000", r"\ud800", "null", '"about": "x",']


@pytest.mark.parametrize("parse", [parse_options, forecast_options.parse_options])
def test_damaged_options_are_refused_or_can_be_stored(parse):
    generator, taken = random.Random(0), 0
    whole = OPTIONS if parse is parse_options else '{"series": ["Zip"], "frequency": "2 days"}'
    for _ in range(3_000):
        at = generator.randrange(len(whole))
        text = whole[:at] + generator.choice(SPLINTERS) + whole[at + generator.randrange(3) :]
        try:
            parse(text, SOURCE)
        except AutoMLError as error:
            assert b"\0" not in str(error).encode()
        else:
            taken += 1
            json.dumps(json.loads(text), allow_nan=False, ensure_ascii=False).encode()
    assert 100 < taken < 2_900
