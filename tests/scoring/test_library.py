"""The compiled kernels are cached wherever they safely can be."""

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
    assert library._build() == b"machine code"
    assert [library._read(path) for path in files] == [None, b"machine code"]


def test_with_nowhere_to_write_the_code_is_still_returned(files):
    files.pop()
    assert library._build() == b"machine code"


def test_a_damaged_file_is_not_loaded(files):
    library._build()
    files[1].write_bytes(files[1].read_bytes()[:-1])
    assert library._read(files[1]) is None


def test_code_from_newer_sources_is_neither_run_nor_cached(files, monkeypatch):
    compile_to(monkeypatch, CompletedProcess([], 0, bytes(32) + b"other machine code"))
    with pytest.raises(AutoMLError, match="upgraded"):
        library._build()
    assert not files[1].exists()


def test_a_failed_compilation_says_why(files, monkeypatch):
    compile_to(monkeypatch, CompletedProcess([], 1, b"", b"Traceback\nNo module named numba\n"))
    with pytest.raises(AutoMLError, match="No module named numba"):
        library._build()
