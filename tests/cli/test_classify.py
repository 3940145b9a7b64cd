import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.shapes import make_stripe_images, save_class_directories

QUICK_OPTIONS = "--evaluations 2 --epochs 2 --set nodes=1 --set batch=16 --set final_epochs=10"
STORED = Path(__file__).parents[1] / "stored"


def read_summary(run):
    return json.loads(Path(run, "summary.json").read_bytes())


@pytest.mark.slow
def test_classify_subprocess_writes_nothing_to_stderr(tmp_path):
    images, labels = make_stripe_images(60)
    np.savez(tmp_path / "stripes.npz", images=images, labels=labels)
    line = "classify stripes.npz --evaluations 1 --epochs 1 --set nodes=1 --set final_epochs=1"
    command = [Path(sys.executable).with_name("eciton"), *line.split(), "--out", "run"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stderr == ""


@pytest.mark.slow
def test_classifier_workflow_from_directory_to_export(run_cli):
    names = ["=横", "[b]вниз", "plain"]
    save_class_directories(Path("photos"), *make_stripe_images(120), names)
    Path("photos/plain/corrupt.PNG").write_bytes(b"\x89PNG\r\n")
    status, out, _ = run_cli(f"classify photos {QUICK_OPTIONS} --out run")
    assert (status, read_summary("run")["evaluations"]) == (0, 2)
    assert "corrupt.PNG" in out
    assert f"{read_summary('run')['test']['accuracy']:.2%}" in out
    assert read_summary("run")["test"]["accuracy"] > 0.9
    assert "no better" not in out
    assert out.endswith("The run is in run; open report.html there.\n")

    scores = json.loads(run_cli("evaluate run photos --json")[1])
    assert (scores["images"], scores["accuracy"] > 0.9) == (120, True)
    status, out, _ = run_cli("evaluate run photos")
    assert (status, "corrupt.PNG" in out) == (0, True)
    assert f"{scores['accuracy']:.2%} on 120 images" in out

    files = [
        "photos/plain/2.png",
        "photos/plain/corrupt.PNG",
        "photos/=横/0.png",
        "photos/[b]вниз/1.png",
    ]
    status, out, err = run_cli("predict run", *files)
    header, *rows = csv.reader(io.StringIO(out))
    assert (status, header) == (0, ["image", "label", "confidence"])
    expected = [[files[0], "plain"], [files[2], "'=横"], [files[3], "[b]вниз"]]
    assert [row[:2] for row in rows] == expected
    assert all(1 / 3 < float(row[2]) <= 1 for row in rows)
    assert "corrupt.PNG" in err
    assert run_cli("predict run photos --out photos/plain/2.png")[0] == 2

    assert run_cli("train run --cells 2 --filters 3 --epochs 1 --out larger")[0] == 0
    assert (read_summary("larger")["cells"], read_summary("larger")["filters"]) == (2, 3)
    status, out, _ = run_cli("export larger --format dot --out diagram")
    assert (status, out) == (0, f"{Path('diagram/cells.dot')}\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--strategy ants", "no strategy 'ants'"),
        ("--set filter=3", "Did you mean 'filters'"),
        ("--set dropout=0.1", "dropout cannot be"),
        ("--epochs 1 --set epochs=2", "set twice"),
        ("--size big", "size cannot be"),
        ("--budget 5s --evaluations 3", "not both"),
        ("--device cuda", "no CUDA device"),
        ("", "nowhere"),
    ],
)
def test_classify_bad_input_prints_one_error_without_run(run_cli, options, message, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    status, _, err = run_cli(f"classify nowhere --out run {options}")
    assert (status, err.count("\n"), Path("run").exists()) == (2, 1, False)
    assert message in err


@pytest.mark.parametrize(
    ("line", "run", "message"),
    [
        ("train --cells 2 --out other", "format-1", "holds a forecaster. Remove --cells"),
        ("export --format c --out other", "format-1-classifier", "onnx, torch, dot"),
    ],
)
def test_command_wrong_run_kind_is_rejected(run_cli, line, run, message):
    status, _, err = run_cli(line, str(STORED / run / "run"))
    assert status == 2
    assert message in err


@pytest.mark.parametrize(
    "line",
    [
        "classify . --out run",
        "predict RUN .",
        "train RUN --out run",
        "export RUN --format dot --out x",
    ],
)
def test_command_without_pytorch_prints_install_hint(run_cli, line, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    for name in [name for name in sys.modules if name.startswith("eciton.") and "image" in name]:
        monkeypatch.delitem(sys.modules, name)
    run = str(STORED / "format-1-classifier" / "run")
    arguments = [run if word == "RUN" else word for word in line.split()]
    status, _, err = run_cli("", *arguments)
    assert status == 2
    assert "pip install '.[images]'" in err


@pytest.mark.slow
def test_classify_ignores_nested_run_and_flags_useless_model(run_cli):
    blank = np.zeros_like(make_stripe_images(30)[0])
    save_class_directories(Path("photos"), blank, np.arange(30) % 3)
    status, out, _ = run_cli(f"classify photos {QUICK_OPTIONS} --out photos/run")
    assert (status, "no better than the majority-class baseline" in out) == (0, True)
    assert run_cli("train photos/run --filters 2 --epochs 1 --out photos/runs/next")[0] == 0
    assert run_cli("evaluate photos/runs/next photos")[0] == 0
