"""The page, as text and in a browser."""

import html
import json
import os
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from typer.testing import CliRunner

import dbautoml
from dbautoml.analysis.report.formats import figure, percent
from dbautoml.analysis.report.plots import Axis
from dbautoml.cli import app
from dbautoml.quoting import identifier, literal

HOSTILE = "\"'><script>alert(1)</script><img src=/leak>{{ 7 * 7 }}=1+1" + "W" * 60
FITS = {
    "binary": (f"CASE WHEN x + noise > 60 THEN {literal(HOSTILE)} ELSE 'no' END", 300),
    "multiclass": (f"{literal(HOSTILE)} || (x + noise) // 10", 300),
    "regression": ("1e6 * (x + noise + 30 * (i % 3))", 300),
    "tiny": ("i % 2 = 0", 5),
}
CHARTS = {
    "all": "Leaderboard,Pipeline,Ensemble,Score against time,Importance,SHAP summary,Waterfall,"
    "Decision plot,Dependence,Findings,Lineage",
    "classes": "ROC curve,Precision and recall,Calibration,Cumulative gains,Confusion matrix",
    "numbers": "Residuals,Actual against predicted",
}
FRAMES = """<link rel="icon" href="data:,">{frames}<script>
  const measure = ({{contentDocument: page, name}}) =>
    [name, page.documentElement.scrollWidth, page.querySelectorAll("script, img").length];
  onload = () =>
    document.title = JSON.stringify([...document.querySelectorAll("iframe")].map(measure));
</script>"""
FLAGS = """
    --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --hide-scrollbars --enable-logging=stderr --dump-dom
"""


@pytest.fixture(scope="module")
def pages():
    """The model, its target, a column, its values and the classes all have hostile names."""
    pages, name = {}, identifier(HOSTILE)
    options = json.dumps({"algorithms": ["linear"], "skip": ["tune", "stacking"], "folds": 2})
    with dbautoml.connect() as connection:
        for task, (target, rows) in FITS.items():
            connection.execute(
                f"CREATE TABLE {task}_rows AS SELECT nullif(x, 3) AS {name}, i % 7 = 0 AS flag, "
                f"{literal(HOSTILE)} || i % 3 AS kind, DATE '2024-01-01' + x::int AS day, "
                f"{target} AS {identifier(HOSTILE + '?')} "
                f"FROM (SELECT i, i * 31 % 97 AS x, i * 7919 % 41 AS noise FROM range({rows}) t(i))"
            )
            call = "SELECT automl_report(automl_fit(?, ?, '30 s', ?, ?))"
            arguments = [f"{task}_rows", HOSTILE + "?", HOSTILE + task, options]
            ((pages[task],),) = connection.execute(call, arguments).fetchall()
    return pages


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_the_page_has_every_chart_after_a_verdict(pages, task):
    page = pages[task]
    wanted = CHARTS["all"] + "," + CHARTS["numbers" if task == "regression" else "classes"]
    headings = " ".join(re.findall(r"<h[23][^>]*>(.*?)</h", page))
    assert headings.startswith("This model")
    assert [title for title in wanted.split(",") if title not in headings] == []
    assert not re.search(r"\b(nan|inf|None)\b", page)


def test_hostile_names_stay_text(pages):
    for page in pages.values():
        assert HOSTILE in html.unescape(page)
        assert "<script" not in page
        assert "<img" not in page
        assert all(link.startswith(("#", "data:")) for link in re.findall(r'href="(.*?)"', page))


def test_a_model_of_five_rows_is_not_praised(pages):
    assert "too few rows to judge" in pages["tiny"]


def test_a_browser_loads_nothing_more_and_logs_nothing(pages, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("Chromium is not installed")
    # The control shows that a page which did load something would be noticed.
    control = pages["tiny"].replace("<body>", '<body><img src="/control.png">')
    frames = ""
    for name, page in (pages | {"control": control}).items():
        (tmp_path / f"{name}.html").write_text(page, encoding="utf-8")
        for width in (360,) if name == "control" else (360, 1200):
            frames += f'<iframe name="{width}" width="{width}" src="{name}.html"></iframe>'
    (tmp_path / "index.html").write_text(FRAMES.format(frames=frames))
    requests, done = browse(browser, tmp_path)

    assert set(requests) == {"/", "/control.html", *(f"/{name}.html" for name in pages)}
    logged = [line for line in done.stderr.splitlines() if "CONSOLE" in line]
    assert ["control.png" in line for line in logged] == [True]
    measured = json.loads(html.unescape(re.search("<title>(.*)</title>", done.stdout)[1]))[:-1]
    assert [(int(width), 0) for width, *_ in measured] == [tuple(row[1:]) for row in measured]


def browse(browser, folder):
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            requests.append(self.path)

    flags = FLAGS.split()
    flags += [f"--user-data-dir={folder / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            command = [browser, *flags, f"http://127.0.0.1:{server.server_port}/"]
            done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True)
        finally:
            server.shutdown()
    return requests, done


def test_the_command_writes_the_page(db, tmp_path):
    expected = db.value("SELECT automl_report('churn')")
    assert "clearly beats a constant guess" in expected
    db.close()
    output = tmp_path / "churn.html"
    assert CliRunner().invoke(app, ["report", db.location, "churn", "-o", output]).exit_code == 0
    assert output.read_text(encoding="utf-8") == expected


@pytest.mark.parametrize(
    "values", [[0, 0], [5, 5], [-1e-12, 3e-12], [1e15, 1e15 + 1], [-7e99, 1e100], [0.1, 0.7]]
)
def test_an_axis_holds_its_values(values):
    axis = Axis.around("", values)
    assert all(0 <= place <= 100 for place in axis.place(values))
    assert len({label for _, label in axis.ticks}) == len(axis.ticks) >= 2


def test_figures_do_not_mislead():
    assert [percent(0.9996), percent(0.0004), percent(1)] == ["99.96%", "0.04%", "100%"]
    assert [figure(12345.6), figure(0.012345), figure(1e-9)] == ["12,346", "0.0123", "1.00e-09"]
