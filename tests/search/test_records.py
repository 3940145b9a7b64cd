import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eciton.errors import InputError
from eciton.runs.directory import RunDirectory
from eciton.runs.manifest import ComparisonManifest
from eciton.search.journal import JournalEntry, read_journal, truncate_journal

ENTRIES = [
    JournalEntry(0, 0.5, 10, 0.1, 1.0),
    JournalEntry(1, None, 0, 0.1, 2.0, "two\nlines"),
    JournalEntry(2, 1, 3, 0, 2),
]


@given(length=st.integers(0, 600))
def test_truncated_journal_loses_only_partial_line(tmp_path_factory, length):
    path = tmp_path_factory.mktemp("run") / "journal.jsonl"
    path.write_bytes(content := b"".join(entry.to_json_line() for entry in ENTRIES)[:length])
    complete = ENTRIES[: content.count(b"\n")]
    assert read_journal(path) == complete
    assert truncate_journal(path, 2) == len(complete[:2])
    path.write_bytes(path.read_bytes() + ENTRIES[0].to_json_line())
    assert read_journal(path) == [*complete[:2], ENTRIES[0]]


def test_existing_run_directory_is_not_overwritten(tmp_path):
    first_manifest = ComparisonManifest(format=3, kind="comparison", shared_options={"seed": 1})
    second_manifest = first_manifest.model_copy(update={"shared_options": {"seed": 2}})
    with RunDirectory.create_directory(tmp_path, first_manifest):
        pass
    second = RunDirectory.create_directory(tmp_path, second_manifest)
    with pytest.raises(InputError, match="never overwritten"), second:
        pass
    assert RunDirectory(tmp_path).read_comparison_manifest() == first_manifest


def test_newer_run_format_is_rejected(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        RunDirectory(tmp_path).read_manifest()
