"""The compiled kernels are cached wherever they safely can be."""

import tempfile
import threading
from functools import cache
from subprocess import CompletedProcess

import pytest

from dbautoml.errors import AutoMLError
from dbautoml.scoring import child
from dbautoml.scoring.native import library


def compile_to(monkeypatch, result):
    monkeypatch.setattr(child, "run_module", lambda *arguments, **options: result)


@pytest.fixture
def files(tmp_path, monkeypatch):
    """The first cannot be written, even by root."""
    (tmp_path / "package").touch()
    paths = [tmp_path / "package" / "kernels.bin", tmp_path / "user" / "kernels.bin"]
    monkeypatch.setattr(library, "_cache_files", lambda: iter(paths))
    compile_to(monkeypatch, CompletedProcess([], 0, library.SOURCE_DIGEST + b"machine code"))
    return paths


def test_a_read_only_package_falls_back_to_the_users_cache(files):
    library.store(b"machine code")
    assert [library._read(path) for path in files] == [None, b"machine code"]


def test_with_nowhere_to_write_the_code_is_still_returned(files):
    files.pop()
    library.store(b"machine code")
    assert library._build() == b"machine code"


def test_a_damaged_file_is_not_loaded(files):
    library.store(b"machine code")
    files[1].write_bytes(files[1].read_bytes()[:-1])
    assert library._read(files[1]) is None


def test_code_from_newer_sources_is_not_run(files, monkeypatch):
    compile_to(monkeypatch, CompletedProcess([], 0, bytes(32) + b"other machine code"))
    with pytest.raises(AutoMLError, match="upgraded"):
        library._build()


def test_a_failed_compilation_says_why(files, monkeypatch):
    compile_to(monkeypatch, CompletedProcess([], 1, b"", b"Traceback\nNo module named numba\n"))
    with pytest.raises(AutoMLError, match="No module named numba"):
        library._build()


def test_a_prediction_shares_a_compilation_that_began_in_the_background(files, monkeypatch):
    began, builds = threading.Event(), []
    monkeypatch.setattr(library, "_code", cache(library._code.__wrapped__))
    monkeypatch.setattr(library, "_build", lambda: began.set() or builds.append(1) or b"code")
    assert not library.is_compiled()
    library.compile_in_background()
    assert began.wait(120)
    with library._compiling:
        assert library._code() == b"code"
    assert builds == [1] and library.is_compiled()


def test_a_temporary_folder_that_others_could_write_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    folder = list(library._cache_files())[-1].parent
    assert folder.parent == tmp_path
    folder.chmod(0o777)
    assert folder not in {path.parent for path in library._cache_files()}
    folder.rename(tmp_path / "elsewhere").chmod(0o700)
    folder.symlink_to(tmp_path / "elsewhere")
    assert folder not in {path.parent for path in library._cache_files()}
