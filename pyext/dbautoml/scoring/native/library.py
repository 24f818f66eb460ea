"""Finds, builds and loads the object file that holds the kernels."""

import ctypes
import hashlib
import os
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from dbautoml.errors import AutoMLError
from dbautoml.scoring.native import kernels

Kernel = Callable[..., None]
# ctypes releases the GIL for the length of the call.
Entry = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)

# The parameters that the runner supplies, which come first.
TILED = ("start", "rows")

_HERE = Path(__file__).parent
_COMPILE_SECONDS = 600
_CHECKSUM_BYTES = 32
_loading, _compiling = threading.Lock(), threading.Lock()


def _digest_sources() -> bytes:
    sources = [Path(str(module.__file__)) for module in kernels.MODULES]
    sources += [_HERE / f"{name}.py" for name in ("compiler", "lowering", "primitives")]
    sources += [_HERE.parent / f"{name}.py" for name in ("calendar", "structure", "text/terms")]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).digest()


# Taken as the kernels are imported: an upgrade may replace the files while this process lives.
SOURCE_DIGEST = _digest_sources()


def warm_up() -> Path | None:
    """Compiles the kernels unless they are cached, and loads them. Returns the cached file."""
    with _loading:
        _engine()
    return next(filter(_read, _cache_files()), None)


def is_compiled() -> bool:
    return bool(_code.cache_info().currsize) or any(map(_read, _cache_files()))


def compile_in_background() -> None:
    """Spares a machine's first prediction the wait. That prediction reports any failure."""

    def compile_quietly() -> None:
        with _compiling, suppress(Exception):
            _code()

    if not is_compiled():
        threading.Thread(target=compile_quietly, daemon=True).start()


@cache
def address(kernel: Kernel) -> int:
    with _loading:
        found = int(_engine().get_function_address(symbol(kernel)))
    if not found:
        raise AutoMLError(f"The compiled scorer lacks the kernel {kernel.__name__}")
    return found


def symbol(kernel: Kernel) -> str:
    return f"dbautoml_{kernel.__name__}"


@cache
def parameters(kernel: Kernel) -> dict[str, Any]:
    return {name: kind for name, kind in kernel.__annotations__.items() if name != "return"}


def target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    name, features = _processor()
    return target.create_target_machine(name, features, opt=2, jit=True)


@cache
def _processor() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@cache
def _engine() -> Any:
    with _compiling:
        code = _code()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


@cache
def _code() -> bytes:
    return next(filter(None, map(_read, _cache_files())), None) or _build()


def _cache_files() -> Iterator[Path]:
    """In order of preference, and never where others may write."""
    digest = hashlib.sha256(SOURCE_DIGEST + repr((_processor(), llvmlite.__version__)).encode())
    name = f"kernels-{digest.hexdigest()[:24]}.bin"
    yield _HERE / "__pycache__" / name
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    if home.is_absolute():
        yield home / "dbautoml" / name
    if folder := _private_temporary_folder():
        yield folder / name


def _private_temporary_folder() -> Path | None:
    """For a container whose files are read-only. Another user may have taken the name."""
    import tempfile

    try:
        folder = Path(tempfile.gettempdir(), f"dbautoml-kernels-{os.geteuid()}")
        folder.mkdir(0o700, exist_ok=True)
        found = folder.lstat()
    except OSError:
        return None
    is_private = found.st_uid == os.geteuid() and found.st_mode == stat.S_IFDIR | 0o700
    return folder if is_private else None


def _read(path: Path) -> bytes | None:
    """The code in a cached file, unless a crash or a full disk has damaged it."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return code if hashlib.sha256(code).digest() == checksum else None


def _build() -> bytes:
    from dbautoml.scoring.child import last_words, run_module

    # numba would optimise each function apart, and then again with each caller. We do it once.
    settings = {"NUMBA_OPT": "0", "NUMBA_DISABLE_JIT": "0", "NUMBA_BOUNDSCHECK": "0"}
    child = run_module(f"{__package__}.compiler", timeout=_COMPILE_SECONDS, environment=settings)
    if child.returncode:
        raise AutoMLError(f"The scorer could not be compiled: {last_words(child)}")
    if not child.stdout.startswith(SOURCE_DIGEST):
        raise AutoMLError("dbautoml was upgraded after this process loaded it", "Connect again.")
    return child.stdout.removeprefix(SOURCE_DIGEST)


def store(code: bytes) -> None:
    """The compiler does this itself, so its work is kept even if its parent has ended."""
    for path in _cache_files():
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(f".{os.getpid()}")
            partial.write_bytes(hashlib.sha256(code).digest() + code)
            partial.replace(path)
            return
