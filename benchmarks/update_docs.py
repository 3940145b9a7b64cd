"""Regenerate the docs' benchmark tables and the README's figures from `benchmarks/results/`.

Only the text between a `<!-- begin NAME -->` line and the next `<!-- end -->` line is replaced.
"""

import re
import sys
import textwrap
from argparse import ArgumentParser
from pathlib import Path

from harness.environment import format_environment
from harness.results import compare_with_targets, read_result
from harness.tables import Table, format_table
from harness.targets import Status
from suites import SUITES, accuracy, performance, reliability

ROOT = Path(__file__).parents[1]
BLOCK_PATTERN = re.compile(r"<!-- begin (\w+) -->\n.*?<!-- end -->", re.DOTALL)


def render_result(table: Table) -> str:
    """Return the command, the stored rows, the targets and the environment of `table`."""
    command = f"```text\n{table.command}\n```"
    if not (result := read_result(table)):
        targets = (f"- Target: {t.description} is {t.relation} {t.limit}." for t in table.targets)
        return "\n\n".join([command, "**This has not been run.**", "\n".join(targets)])
    comparisons = compare_with_targets(table, result["rows"])
    paragraphs = (
        command,
        format_table(table, result["rows"]),
        "\n".join(f"- {comparison}" for comparison in comparisons),
        wrap_text(f"{format_environment(result['environment'])} {result.get('note', '')}"),
    )
    return "\n\n".join(filter(None, paragraphs))


def render_known_misses() -> str:
    """Return a list of the targets that the stored results miss."""
    lines = [
        f"- `{table.name}` ([{suite}]({suite}.md)). {comparison}"
        for suite, tables in SUITES.items()
        for table in tables
        if (result := read_result(table))
        for comparison in compare_with_targets(table, result["rows"])
        if comparison.status != Status.MET
    ]
    return "\n".join(lines) or "The stored results meet every target."


def render_figures() -> str:
    """Return the README's headline figures."""
    environments = []

    def read_rows(table: Table) -> dict:
        result = read_result(table)
        environments.append(result["environment"])
        return result["rows"]

    tasks = read_rows(accuracy.LIGHTGBM["default"])
    mean_ratio = tasks.pop(accuracy.MEAN_ROW)["ratio"]
    ratios = [row["ratio"] for row in tasks.values()]
    small_ratio = read_rows(accuracy.LIGHTGBM["300-weights"])[accuracy.MEAN_ROW]["ratio"]
    (kernel,) = read_rows(performance.KERNEL_RATIOS).values()
    (exported,) = read_rows(performance.EXPORTED_C).values()
    fashion = read_rows(accuracy.IMAGE_CLASSIFIERS)["Fashion-MNIST"]
    searches = read_rows(accuracy.IMAGE_SEARCH)
    regrets = read_rows(accuracy.NAS_BENCH)
    soak = read_rows(reliability.SOAK)["Forecasting"]
    bullets = (
        f"On {len(ratios)} tasks from five real sensor logs, a minute on two cores gives "
        f"{mean_ratio:.3f} of LightGBM's test error. It is ahead on "
        f"{sum(ratio < 1 for ratio in ratios)}, some narrowly; its worst ratio is "
        f"{max(ratios):.2f}. With `--max-weights 300` it has {small_ratio:.2f} of the error of a "
        "LightGBM of that size.",
        "One SIMD kernel trains any recurrent graph. At 700 weights it is "
        f"{kernel['speed_up']:.1f} times as fast, per weight and row, as PyTorch's `nn.LSTM`.",
        f"Exported as C, a forecaster of 300 weights takes {exported['microseconds']:.2f} µs per "
        f"step and {exported['state_bytes']:,} bytes of state.",
        f"In {fashion['minutes']:g} minutes on two cores, a {fashion['strategy']} image search "
        f"reaches {fashion['accuracy']:g}% on Fashion-MNIST with {fashion['weights']:,} weights. "
        "On a small CIFAR-10 task, the default search reaches "
        f"{searches['auto-fifth']['accuracy']:.1f}% with a fifth of the training steps of a "
        f"genetic search that reaches {searches['ga']['accuracy']:.1f}%. A standard ResNet reaches "
        f"{searches['resnet']['accuracy']:.1f}% without a search.",
        f"On NAS-Bench-201, `maximize` has a regret of {regrets['auto, 50']['regret']:.2f} after "
        f"50 evaluations. Optuna's TPE has {regrets['tpe, 100']['regret']:.2f} after 100.",
        f"After {soak['kill_count']} kills, {soak['run_count'] - soak['mismatch_count']} of "
        f"{soak['run_count']} resumed searches ended with exactly the forecasts of uninterrupted "
        "ones.",
    )
    lines = [wrap_text(f"- {bullet}", indent="  ") for bullet in bullets]
    return "\n".join([*lines, "", describe_provenance(environments)])


def describe_provenance(environments: list[dict]) -> str:
    """Return a paragraph that says with which Python versions the figures were measured."""
    versions = {re.match(r"\d+\.\d+", record["versions"]["Python"])[0] for record in environments}
    undated_count = sum(not record["date"] for record in environments)
    revisions = ""
    if undated_count:
        revisions = f", {'' if undated_count == len(environments) else 'some '}on earlier revisions"
    return wrap_text(
        f"These were measured with Python {' or '.join(sorted(versions))}{revisions}. "
        "[Benchmarks](docs/benchmarks/README.md) has the command and environment of each."
    )


def wrap_text(text: str, indent: str = "") -> str:
    return textwrap.fill(text, 110, subsequent_indent=indent, break_on_hyphens=False)


def replace_blocks(text: str, blocks: dict[str, str]) -> str:
    """Return `text` with each marked block replaced by its entry in `blocks`."""
    names = BLOCK_PATTERN.findall(text)
    if sorted(names) != sorted(blocks):
        raise ValueError(f"Expected one block for each of {sorted(blocks)}, not {sorted(names)}.")
    return BLOCK_PATTERN.sub(
        lambda match: f"<!-- begin {match[1]} -->\n\n{blocks[match[1]]}\n\n<!-- end -->", text
    )


def render_stale_pages(root: Path = ROOT) -> dict[Path, str]:
    """Return the new text of each page under `root` that differs from the stored results."""
    blocks_by_page = {
        "README.md": {"figures": render_figures()},
        "docs/benchmarks/README.md": {"known_misses": render_known_misses()},
    }
    for suite, tables in SUITES.items():
        blocks_by_page[f"docs/benchmarks/{suite}.md"] = {t.name: render_result(t) for t in tables}
    stale_pages = {}
    for name, blocks in blocks_by_page.items():
        text = (root / name).read_text(encoding="utf-8")
        if (updated_text := replace_blocks(text, blocks)) != text:
            stale_pages[root / name] = updated_text
    return stale_pages


def main() -> int:
    ArgumentParser(description=__doc__).parse_args()
    for path, text in render_stale_pages().items():
        path.write_text(text, encoding="utf-8")
        print(f"Updated {path.relative_to(ROOT)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
