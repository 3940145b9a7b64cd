"""Compile on first use, with a disk cache that an edit to any kernel source invalidates."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event

_KERNEL_DIRECTORY = Path(__file__).parent
_SOURCE_PATHS = [
    *sorted(_KERNEL_DIRECTORY.glob("*.py")),
    *sorted(_KERNEL_DIRECTORY.parent.glob("cells/*.py")),
    _KERNEL_DIRECTORY.parent / "formula.py",
]
_SOURCE_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCE_PATHS))).hexdigest()[:12]

# Without `nnan` and `ninf`: missing targets and diverged candidates are both detected as NaN.
_JIT_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


class _CompilationListener(event.Listener):  # type: ignore[misc]
    """Logs one warning when a part of the kernel is missing from the cache."""

    has_logged = False

    def on_start(self, compile_event: Any) -> None:
        if not self.has_logged and _SOURCE_DIGEST in repr(compile_event.data["dispatcher"]):
            self.has_logged = True
            logging.getLogger("eciton").warning(
                "Compiling the kernel for this machine. Later runs will load it from the cache."
            )

    def on_end(self, _: object) -> None:
        pass


_COMPILATION_LISTENER = _CompilationListener()
event.register("numba:compile", _COMPILATION_LISTENER)


def jit_internal[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` for calls from compiled code only."""
    jit = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_JIT_OPTIONS)
    return cast(Function, jit(function))


def jit_entry_point[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` for calls from Python. It releases the GIL, so threads run in parallel."""
    # Numba names its cache files after the function, and checks only the function's own file.
    function.__qualname__ += f"_{_SOURCE_DIGEST}"
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **_JIT_OPTIONS)(function)
    with suppress(RuntimeError):  # no writable cache directory: compile in every process instead
        compiled.enable_caching()
    return cast(Function, compiled)
