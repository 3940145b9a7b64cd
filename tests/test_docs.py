"""The manual's examples run, its links resolve, and its reference matches the code."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import eciton
from eciton.cli.main import app, main
from scripts.generate_reference import OUTPUT_DIRECTORY, render_pages

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/**/*.md"))]


def read_page(page):
    return page.read_text(encoding="utf-8")


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", read_page(page), re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "README.md",
        "docs/forecasting.md",
        "docs/scores.md",
        "docs/backtesting.md",
        "docs/intervals.md",
        "docs/comparing.md",
        "docs/images.md",
        "docs/deployment.md",
        "docs/resuming.md",
        "docs/clusters.md",
        "docs/tutorial-forecasting.md",
        "docs/tutorial-images.md",
    ],
)
def test_manual_examples_run(name, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    script = "".join(find_code_blocks(ROOT / name, "sh")).replace("\\\n", "")
    for line in re.findall(r"\bpython (examples/.*)", script):
        subprocess.check_call([sys.executable, *line.split()])
    script = re.sub(r"((?:classify|train) .*)--budget \w+", r"\1--budget=1s", script)
    commands = re.findall(r"\beciton (.*)", re.sub(r"--budget \w+", "--evaluations 2", script))
    for command in commands:
        monkeypatch.setattr(sys, "argv", ["eciton", *shlex.split(command)])
        with pytest.raises(SystemExit, match="0"):
            main()
    exec(re.sub(r'budget="\w+"', "budget=1", "".join(find_code_blocks(ROOT / name, "python"))), {})
    assert commands
    assert list(tmp_path.glob("runs/**/summary.json"))


@pytest.mark.slow
def test_contributing_guide_extensions_work_as_shown(tmp_path):
    package = shutil.copytree(ROOT / "src/eciton", tmp_path / "eciton")
    guide = ROOT / "CONTRIBUTING.md"
    names = re.findall(r"Write `src/eciton/(.*?)`", read_page(guide))
    for name, code in zip(names, find_code_blocks(guide, "python"), strict=True):
        (package / name).write_text(code)
    format_import = "__import__('importlib').import_module('eciton.recurrent.{}').{}".format
    for name, line, addition in (
        (
            "recurrent/strategies/__init__.py",
            "RandomWalkStrategy,",
            f"'new': {format_import('strategies.cautious', 'Cautious')},",
        ),
        (
            "recurrent/cells/__init__.py",
            "gated: False,",
            f"{format_import('cells.leaky', 'leaky')}: True,",
        ),
        ("api/exporting.py", '"c": "c_files",', "'raw': 'weights',"),
    ):
        (package / name).write_text((package / name).read_text().replace(line, line + addition))
    code = f"""if True:
        import eciton
        options = dict(strategy="new", settings=dict(cells="leaky"), evaluations=2, epochs=1)
        forecaster = eciton.Forecaster("outlet_temp", **options)
        forecaster.fit({str(ROOT / "examples/heater.csv")!r})
        assert forecaster.export("raw", ".")[0].stat().st_size == 4 * forecaster.summary_["weights"]
        assert forecaster.export("c", ".")
    """
    subprocess.check_call([sys.executable, "-c", code], cwd=tmp_path)


def test_manual_mentions_every_command_option_and_public_name():
    manual = "".join(read_page(page) for page in PAGES if page.parent != OUTPUT_DIRECTORY)
    commands = typer.main.get_command(app).commands
    parameters = [parameter for command in commands.values() for parameter in command.params]
    names = {option for parameter in parameters for option in parameter.opts if "--" in option}
    names -= {"--calendar"}  # the manual shows its negation
    names |= {f"`{name}" for name in commands} | {f"eciton.{name}" for name in eciton.__all__}
    assert {
        name for name in names if not re.search(rf"{re.escape(name)}(?![\w-])", manual)
    } == set()


def test_generated_reference_is_up_to_date():
    stored_pages = {page.name: read_page(page) for page in OUTPUT_DIRECTORY.iterdir()}
    assert stored_pages == render_pages(), "run scripts/generate_reference.py"


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", read_page(page)))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_existing_files_and_headings():
    links = [
        (page.parent / target if target else page, anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", read_page(page))
    ]
    assert len(links) > 20
    assert [path for path, _ in links if not path.exists()] == []
    assert [link for link in links if link[1] and link[1] not in list_anchors(link[0])] == []
