import ast
from collections import Counter

from eciton.codegen.runtime import shell
from eciton.codegen.targets.inlining import inline_modules


def test_inline_modules_shell_is_standalone_python_311():
    source = inline_modules(shell)
    ast.parse(source, feature_version=(3, 11))
    assert "from eciton" not in source
    namespace = {"__name__": __name__}
    exec(source, namespace)
    assert {"main", "Predictor", "read_seconds"} <= namespace.keys()


def test_inline_modules_shell_defines_each_name_once():
    names = Counter()
    for statement in ast.parse(inline_modules(shell)).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names[statement.name] += 1
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            for target in getattr(statement, "targets", None) or [statement.target]:
                names.update(node.id for node in ast.walk(target) if isinstance(node, ast.Name))
    assert [name for name, count in names.items() if count > 1] == []
