"""The record of the hardware and software that a result was measured with."""

import os
import platform
import re
import sys
from datetime import date
from importlib.metadata import version
from pathlib import Path

# Distribution names, which are also their import names, and their display names.
_LIBRARIES = {"torch": "PyTorch", "lightgbm": "LightGBM", "optuna": "Optuna", "distributed": "Dask"}


def record_environment(**tools: str) -> dict:
    """Describe this process. `tools` maps other programs or devices to their versions."""
    cpu_info_path = Path("/proc/cpuinfo")
    cpu_info = cpu_info_path.read_text() if cpu_info_path.exists() else ""
    model_name = re.search(r"model name\s*: (.*)", cpu_info)
    extensions = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}
    libraries = {label: version(name) for name, label in _LIBRARIES.items() if name in sys.modules}
    return {
        "date": date.today().isoformat(),
        "cpu": model_name[1] if model_name else platform.machine(),
        "core_count": os.process_cpu_count(),
        "simd": next((label for flag, label in extensions.items() if flag in cpu_info), None),
        "versions": {"Python": platform.python_version(), **libraries, **tools},
    }


def format_environment(environment: dict) -> str:
    """Return a sentence that describes a record from `record_environment`."""
    simd = f" ({environment['simd']})" if environment["simd"] else ""
    hardware = f"{environment['core_count']} cores of {environment['cpu']}{simd}"
    versions = ", ".join(f"{name} {number}" for name, number in environment["versions"].items())
    when = environment["date"] or "an earlier revision"
    return f"Measured on {when}: {hardware}, {versions}."
