"""Records how the training data was read, so that later data is read the same way."""

from eciton.tables.read_options import NO_SERIES, NumberFormat, ReadOptions
from eciton.tables.stacked_tables import StackedTables
from eciton.tables.timestamps.index_reading import get_read_option_updates


def resolve_read_options(stack: StackedTables, constant_labels: tuple[str, ...]) -> ReadOptions:
    """Return the read options of `stack` with the open ones filled in from the data."""
    read_options, key_columns = stack.read_options, stack.key_columns[0]
    updates = get_read_option_updates(stack.timestamped_tables, stack.time_index, read_options) | {
        "resolved": True
    }
    if read_options.decimal is None and any(table.decimal_mark == "," for table in stack.tables):
        updates["decimal"] = ","
    if key_columns:
        updates["series"] = tuple(key_columns) if key_columns[1:] else key_columns[0]
    if not read_options.resolved:
        updates["constant_labels"] = constant_labels
        updates["number_formats"] = _merge_number_formats(stack)
        if read_options.series is not None and not key_columns:
            updates["series"] = NO_SERIES
    return read_options.model_copy(update=updates)


def _merge_number_formats(stack: StackedTables) -> dict[str, NumberFormat]:
    """Each file may have its own unit, so a column's units are those of all the tables."""
    merged: dict[str, NumberFormat] = {}
    for table in stack.tables:
        for name, entry in table.find_number_formats(stack.read_options).items():
            first = merged.setdefault(name, entry)
            units = tuple(sorted({*first.units, *entry.units}))
            merged[name] = first.model_copy(update={"units": units})
    return merged
