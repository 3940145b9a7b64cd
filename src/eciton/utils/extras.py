"""Checks that optional dependencies are installed."""

from importlib.util import find_spec
from typing import Literal

from eciton.errors import InputError

_MODULES_BY_EXTRA = {
    "images": ("torch", "PIL", "safetensors"),
    "onnx": ("onnx", "onnxscript"),
    "cluster": ("distributed", "cryptography"),
}


def require_extra(extra: Literal["images", "onnx", "cluster"], *modules: str) -> None:
    """Raise `InputError` if any of `modules` is not installed. Default: all of `extra`."""
    if missing := [name for name in modules or _MODULES_BY_EXTRA[extra] if not find_spec(name)]:
        raise InputError(
            f"This needs Eciton's extra '{extra}', for {', '.join(missing)}. "
            f"In a clone of Eciton, install it with: pip install '.[{extra}]'"
        )
