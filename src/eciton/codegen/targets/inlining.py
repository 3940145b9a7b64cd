"""Concatenates standard-library-only modules of this package into one source file."""

import ast
import importlib
import inspect
from types import ModuleType


def inline_modules(root: ModuleType) -> str:
    """Return the source of `root`, preceded by its transitive `eciton` imports in dependency order.

    The modules share one namespace afterwards, so they must import each other's names with
    top-level `from eciton.module import name` statements, and define no name twice.
    """
    sources: dict[str, str] = {}
    _collect_sources(root, sources)
    return "\n".join(sources.values())


def _collect_sources(module: ModuleType, sources: dict[str, str]) -> None:
    source = inspect.getsource(module)
    tree = ast.parse(source)
    omitted = tree.body[:1] if ast.get_docstring(tree) else []
    for statement in tree.body:
        name = (statement.module or "") if isinstance(statement, ast.ImportFrom) else ""
        if name.startswith("eciton."):
            omitted.append(statement)
            if name not in sources:
                _collect_sources(importlib.import_module(name), sources)
    lines = source.splitlines(keepends=True)
    for statement in reversed(omitted):
        del lines[statement.lineno - 1 : statement.end_lineno]
    sources[module.__name__] = "".join(lines)
