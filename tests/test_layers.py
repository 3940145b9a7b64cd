"""Imports point downwards only."""

import ast
import graphlib
import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest

import eciton
from eciton import errors

ROOT = Path(eciton.__file__).parent
# Highest layer first. Packages in one layer may not import each other.
LAYERS = [
    {"cli"},
    {"__init__"},
    {"api"},
    {"reports"},
    {"backtesting"},
    {"forecasting", "classification"},
    {"runs", "codegen"},
    {"timeseries"},
    {"recurrent", "convolutional"},
    {"discrete"},
    {"search", "tables", "images"},
    {"utils"},
    {"errors"},
]
DEPTH = {package: depth for depth, layer in enumerate(LAYERS) for package in layer}


def iterate_imported_packages(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would evade this test"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for top, package, *_ in (f"{name}.".split(".") for name in names):
            if top == "eciton":
                yield package if package in DEPTH else "__init__"


def find_upward_imports(package, source):
    return {
        p for p in iterate_imported_packages(source) if p != package and DEPTH[p] <= DEPTH[package]
    }


@pytest.mark.slow
def test_imports_point_to_lower_layers_only():
    violations = {
        path: find_upward_imports(
            path.relative_to(ROOT).parts[0].removesuffix(".py"), path.read_bytes()
        )
        for path in ROOT.rglob("*.py")
    }
    assert len(violations) > 20
    assert {path: packages for path, packages in violations.items() if packages} == {}


@pytest.mark.parametrize(
    "source",
    [
        "import eciton.api",
        "from eciton import tables",
        "def f():\n from eciton.cli.main import app",
    ],
)
def test_layer_check_detects_each_import_form(source):
    assert find_upward_imports("search", source)


def find_import_cycle(sources):
    """`sources` maps module names to their code. Imports inside functions count too."""
    graph = {module: set() for module in sources}
    for module, source in sources.items():
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom):
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[module] |= {name if name in sources else node.module for name in names}
            elif isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


@pytest.mark.slow
def test_modules_have_no_import_cycle():
    names = {
        path: path.relative_to(ROOT.parent).with_suffix("").parts for path in ROOT.rglob("*.py")
    }
    sources = {
        ".".join(parts).removesuffix(".__init__"): path.read_bytes()
        for path, parts in names.items()
    }
    assert find_import_cycle(sources) is None


def test_cycle_check_detects_import_inside_function():
    sources = {"p.a": "from p import b", "p.b": "def f():\n from p.a import g"}
    assert set(find_import_cycle(sources)) == {"p.a", "p.b"}


def test_cli_import_loads_no_heavy_library():
    code = "import sys, eciton.cli.main; print({'numpy', 'numba', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("variables", "expected_spin_count"),
    [({}, "1000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "active"}, "None")],
)
def test_openmp_spin_count_is_low_unless_configured(variables, expected_spin_count):
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    command = [sys.executable, "-c", "import os, eciton; print(os.getenv('GOMP_SPINCOUNT'))"]
    assert (
        subprocess.check_output(command, env=environment | variables, text=True).strip()
        == expected_spin_count
    )


@pytest.mark.parametrize("name", sorted(set(eciton.__all__) - set(vars(errors))))
def test_public_signatures_are_inspectable_despite_lazy_imports(name):
    public = getattr(eciton, name)
    methods = inspect.getmembers(public, inspect.isroutine)
    assert inspect.signature(public).parameters
    assert all(
        isinstance(inspect.signature(method), inspect.Signature)
        for key, method in methods
        if key[0] != "_"
    )
