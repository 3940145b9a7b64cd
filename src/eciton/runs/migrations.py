"""Converts files of earlier run formats, in memory, to what the current code reads.

Format 1 has no checkpoints, so it opens but cannot be resumed. Format 2 has the same files as
format 3, but its data may have been read or split differently. Format 4 adds the designs of a
forecaster's models, and optional fields.
"""

from typing import Any

from eciton.runs.manifest import FORMAT_VERSION, Manifest


def migrate_manifest(values: dict[str, Any], has_summary: bool) -> dict[str, Any]:
    """Return the parsed `run.json` in `values` with current keys. `format` is unchanged."""
    if "finished" not in values:  # format 1
        values = values | {"finished": has_summary, "searched": False}
    options = values["options"]
    # In early runs of format 1, "auto" named the strategy that is now "ants".
    if "weight_sharing" in options["settings"]:
        values = values | {"options": options | {"strategy": "ants"}}
    return values


def migrate_forecast_summary(values: dict[str, Any]) -> dict[str, Any]:
    """Add the Pareto front that early summaries lack. Their only model is its only member."""
    return {"front": [values]} | values


def migrate_comparison_options(values: dict[str, Any]) -> dict[str, Any]:
    """Add the metric of comparisons before format 4."""
    return {"metric": "mse"} | values


def get_fingerprint_mismatch_hint(manifest: Manifest) -> str:
    """Return a sentence to append when the data of an older run has another fingerprint."""
    if manifest.format == FORMAT_VERSION:
        return ""
    return (
        " If the data is unchanged, the older version that wrote the run read or split it "
        "differently. Its models still work, but a longer search needs a new run."
    )
