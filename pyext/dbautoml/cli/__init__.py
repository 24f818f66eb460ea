"""The `dbautoml` command. Each module holds some commands, and imports its work when it runs."""

import gc
import sys

import typer

from dbautoml import __version__
from dbautoml.cli import demo, doctor, export, install, models, report, shell, worker

app = typer.Typer(
    help="AutoML inside Postgres and DuckDB: fit with one SQL call, score with another.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Drawing the help with rich would double its time.
)
for command in (
    demo.demo,
    shell.sql,
    models.fit,
    models.predict,
    report.report,
    export.export,
    worker.worker,
    install.install,
    install.uninstall,
    doctor.doctor,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"dbautoml {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", help="Show the version.", callback=_show_version, is_eager=True
    ),
) -> None:
    pass


class _WithoutPandas:
    """No command needs pandas, on which pyarrow would spend half a second wherever it finds it."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("The dbautoml command does without pandas", name=name)


def main() -> None:
    sys.meta_path.insert(0, _WithoutPandas())
    # Loading the libraries makes many objects and no garbage.
    gc.set_threshold(50_000)
    app()
