"""Files as spreadsheets save them: each gives the clean file's table, or names its fault."""

import csv
import gzip
import io
import json
import re
import subprocess
import sys
from datetime import date, datetime

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from dbautoml.cli import app
from dbautoml.cli.results import write_csv
from dbautoml.engines.duckdb import files
from dbautoml.errors import DataError

CLEAN = """\
id,plan,monthly,total,joined,zip,churned
1,basic,20.5,1977,2024-01-31,01234,true
2,"Größe, ""x\"\"",-82.25,2954,2024-02-01,90210,false
3,,,12000,,00501,true
4,plus,1200.75,40,2023-12-09,10001,false
"""
NAMES = CLEAN.partition("\n")[0].split(",")
ROWS = [
    (1, "basic", 20.5, 1977, date(2024, 1, 31), "01234", True),
    (2, 'Größe, "x"', -82.25, 2954, date(2024, 2, 1), "90210", False),
    (3, None, None, 12000, None, "00501", True),
    (4, "plus", 1200.75, 40, date(2023, 12, 9), "10001", False),
]
GERMAN = """\
id;plan;monthly;total;joined;zip;churned
1;basic;20,5 €;1.977;31.01.2024;01234;TRUE
2;"Größe, ""x\"\"";82,25-;2.954;01.02.2024;90210;FALSE
3;;;12.000;;00501;TRUE
4;plus;1.200,75 €;40;09.12.2023;10001;FALSE
"""
QUICK = json.dumps({"algorithms": ["linear"], "skip": ["tune", "stacking"], "folds": 2})


def dated(spelling):
    return re.sub(r"\d{4}-\d\d-\d\d", lambda day: f"{date.fromisoformat(day[0]):{spelling}}", CLEAN)


def after_line(number, line):
    lines = CLEAN.splitlines(keepends=True)
    return "".join([*lines[:number], f"{line}\n", *lines[number:]])


@pytest.fixture
def read(tmp_path):
    def read(content, name="it's [1].CSV", **hints):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        notices = []
        with duckdb.connect() as connection:
            rows = files.open_text_file(connection, str(path), notices.append, files.Hints(**hints))
            table = connection.sql(f"FROM {rows}")
            return table.columns, table.fetchall(), " ".join(each.text for each in notices)

    return read


SAME = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "semicolons and decimal commas": GERMAN,
    "a declared separator": f"sep=;\n{GERMAN}",
    "tabs": GERMAN.replace(";", "\t"),
    "empty rows": after_line(2, "\n,,,,,,") + ",,,,,,\n\n",
    "a line of spaces": after_line(2, "   "),
    "padding": CLEAN.replace("id,plan,", " id , plan\u00a0,").replace("basic", " basic "),
    "empty columns at the end": CLEAN.replace("\n", ",,\n"),
    "a repeated header": after_line(3, ",".join(NAMES)),
    "missing values": CLEAN.replace("3,,,12000,,", "3,NA,#DIV/0!,12000,n/a,"),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%-m/%-d/%y"),
    "month names": dated("%d %b %Y"),
    "accountants": CLEAN.replace("-82.25", "($82.25)").replace("1200.75", '"1,200.75"'),
    "typographic signs": CLEAN.replace("-82", "\u2212\uff18\uff12"),
    "separate accents": CLEAN.replace("ö", "o\u0308"),
    "backslashes": CLEAN.replace('""x""', '\\"x\\"'),
}


@pytest.mark.parametrize("change", SAME)
def test_a_spelling_changes_nothing(read, change):
    assert read(SAME[change]) == (NAMES, ROWS, "")


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (f"Customers 2024\n\n{CLEAN}", "above the header"),
        (f"Report,,,,,,\nExported:,2024-05-01,,,,,\n,,,,,,\n{CLEAN}", "above the header"),
        (after_line(1, ",,EUR,visits,,,"), "units"),
        (after_line(1, ",,$,,,,"), "units"),
        (f"{CLEAN}Total,,1139,16971,,,\n", "totals"),
    ],
)
def test_what_is_left_out_is_reported(read, content, note):
    names, rows, notes = read(content)
    assert (names, rows) == (NAMES, ROWS) and note in notes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (CLEAN.encode("latin-1"), "line 3 .* not UTF-8"),
        (after_line(2, "9,a,b,1,2,2024-01-01,1,true"), "line 3 .* more cells"),
        (f"{CLEAN}5,plus,7", "line 6 .* fewer cells"),
        (CLEAN.replace("10001,false", '10001,"false\n5,a,1,1,,1,true'), "quote is not closed"),
        ("a,b\nrow1,1,2\nrow2,3,4\n", "more cells"),
        ("a;b\n1.234;x\n2.500;y\n", '"1.234" .* fraction or thousands'),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_hints_settle_what_a_file_leaves_open(read):
    assert read("a;b\n1.234;x\n", decimal=",")[1] == [(1234, "x")]
    assert read("a;b\n1.234;x\n", decimal=".")[1] == [(1.234, "x")]
    assert read("a,b\n01/02/2024 9:30,x\n", dates="day-first")[1][0][0] == datetime(
        2024, 2, 1, 9, 30
    )
    assert read(CLEAN.encode("utf-16"), encoding="utf-16")[1] == ROWS
    assert read(gzip.compress(CLEAN.encode()), "packed.csv.gz")[1] == ROWS


def test_an_open_date_follows_its_neighbours_or_stays_text(read):
    assert read("a,b\n01/02/2024,31/01/2024\n")[1] == [(date(2024, 2, 1), date(2024, 1, 31))]
    _, rows, notes = read("a,b\n01/02/2024,x\n")
    assert rows == [("01/02/2024", "x")] and "day first or month first" in notes


def test_words_and_codes_that_resemble_something_else_stay_as_they_are(read):
    content = "firm,region,cover,phone,n\nShell,EU,None,+4930123456,5\nTotal,NA,yes,+4930123457,7\n"
    assert read(content)[1] == [
        ("Shell", "EU", "None", "+4930123456", 5),
        ("Total", "NA", "yes", "+4930123457", 7),
    ]
    assert read(",a,A\n0,1,2\n")[0] == ["column0", "a", "A_1"]


def test_every_row_has_a_say_in_the_type(read):
    many = "a,b\n" + "1,1\n" * 30_000
    _, rows, notes = read(f"{many}2.5,about 3\n")
    assert rows[-1] == (2.5, "about 3") and '"b" is mostly numbers' in notes


def test_a_day_that_does_not_exist_keeps_its_column_as_text(read):
    _, rows, notes = read("a,b\n2024-02-29,inf\n2023-02-29,1.5\n  ,NaN\n")
    assert rows == [("2024-02-29", None), ("2023-02-29", 1.5), (None, None)]
    assert "do not exist" in notes


def test_past_the_survey_a_cell_that_does_not_fit_is_an_error(read, monkeypatch):
    monkeypatch.setattr(files.survey, "SURVEYED_CELLS", 4)
    with pytest.raises(duckdb.Error, match=r'"a" .* holds numbers, but also "2.5"'):
        read("a,b\n1,1\n1,1\n2.5,1\n")


WORDS = st.text("xyz,;\"\n\t' ", min_size=1, max_size=8).map(lambda text: f"w{text}w")


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(WORDS, st.integers(-(10**17), 10**17), st.dates()), min_size=1, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_is_written_is_read_back(tmp_path_factory, rows, separator, quoting):
    path = tmp_path_factory.mktemp("written") / "table.csv"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([("a", "b", "c"), *rows])
    with duckdb.connect() as connection:
        table = files.open_text_file(connection, str(path), print)
        assert connection.sql(f"FROM {table}").fetchall() == rows


def test_no_text_in_csv_output_can_become_a_formula():
    texts = ["=1+1", " @SUM(A1)", "-2+3", "\t=1", "a;=1", "a\n+b", "-1.5", "a-b", "x; y"]
    output = io.StringIO()
    write_csv(duckdb.connect().execute('SELECT unnest($1) AS "=a"', [texts]), output)
    written = [cell for (cell,) in csv.reader(io.StringIO(output.getvalue()))]
    assert written[:7] == ["'=a", "'=1+1", "' @SUM(A1)", "'-2+3", "'\t'=1", "a;'=1", "a\n'+b"]
    assert written[7:] == texts[6:]


def cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def as_a_spreadsheet_would(db, path):
    rows = db.rows("SELECT * FROM customers ORDER BY id")
    lines = ["\ufeffOur customers", "", "ID;Tenure ;Monthly;Plan;Signed_Up;Churned"]
    lines += [
        f"{key};{tenure};{str(monthly).replace('.', ',')};{plan};{day:%d/%m/%Y};{churned}"
        for key, tenure, monthly, plan, day, churned in rows
    ]
    path.write_text("\r\n".join(lines), encoding="utf-8")
    return path


def test_the_commands_fit_and_score_a_file_as_they_would_the_table(db, tmp_path):
    path = as_a_spreadsheet_would(db, tmp_path / "export.csv")
    risks = db.column("SELECT automl_predict_proba('churn', *) FROM customers ORDER BY id")
    db.close()
    fitted = cli("fit", db.location, path, "churned", "--options", QUICK)
    assert fitted.stdout == "export@1\n" and "from 4 of 5 columns; 600 rows" in fitted.stderr

    def predict(model, source, *options):
        return list(
            csv.DictReader(io.StringIO(cli("predict", db.location, model, source, *options).stdout))
        )

    scored = predict("churn", path, "--dates", "day-first")
    assert [float(row["probability"]) for row in scored] == pytest.approx(risks, abs=1e-12)
    labels = [row["prediction"] for row in predict("export", path)]
    assert set(labels) == {"true", "false"}
    assert [row["prediction"] for row in predict("export", "customers")] == labels
    assert "the source itself" in cli("predict", db.location, "churn", path, "-o", path).stderr
    assert "No such file" in cli("predict", db.location, "churn", tmp_path / "none.csv").stderr


def test_predicting_from_duckdb_loads_no_library_that_it_does_not_need(duck):
    duck.close()
    command = [sys.executable, "-X", "importtime", "-m", "dbautoml", "predict", duck.location]
    done = subprocess.run(
        [*command, "churn", "customers", "--reasons", "1"], capture_output=True, text=True
    )
    assert len(done.stdout.splitlines()) == 601, done.stderr
    loaded = set(re.findall(r"\| +(\w+)\.", done.stderr))
    assert "pyarrow" in loaded
    assert not loaded & {"pandas", "psycopg", "numba", "onnx", "sklearn", "scipy"}


def test_sql_reads_a_file_in_the_same_way(duck, tmp_path):
    path = as_a_spreadsheet_would(duck, tmp_path / "export.csv")
    risks = duck.column("SELECT automl_predict_proba('churn', *) FROM customers")
    duck.value("SELECT automl_score('churn', $1, 'scored')", str(path))
    duck.value("SELECT automl_create_view('churn', $1, 'live')", str(path))
    assert duck.column("SELECT probability FROM scored") == risks
    assert duck.column("SELECT probability FROM live") == risks
    assert duck.column(f"SELECT automl_predict_proba('churn', *) FROM '{path}'") == risks
    path.write_text(path.read_text().replace("ID;Tenure ", "Tenure;ID"))
    duck.refuses("header .* is not what it was", "FROM live")
