"""Allocates the identifiers of generated C and Python from the names that lowering assigns."""

from collections import Counter

from eciton.codegen.ir import Op, Routine, Value


class NameAllocator:
    """Allocates unique identifiers for the values of one routine.

    A value without a name derives one. A gather from one value is `<source>_subset`. Any other
    intermediate is `<consumer>_<op>`, after the first named value that it contributes to.
    """

    def __init__(self, routine: Routine) -> None:
        # The parameters of the generated function already use the names of the arguments.
        self._use_counts = Counter(
            value.name for value in routine.values if value.op is Op.ARGUMENT
        )
        self._base_names = {value: name for name, value in routine.results.items()}
        for state, next_value in routine.state_updates.items():
            self._base_names[next_value] = f"next_{state.name.removeprefix('last_')}"
        self._base_names |= {value: value.name for value in routine.values if value.name}
        consumer_names: dict[Value, str] = {}
        for value in reversed(routine.values):
            name = self._base_names.get(value) or consumer_names[value]
            consumer_names |= dict.fromkeys(value.operands, name)
        for value in routine.values:
            if value.op is Op.GATHER and len(value.operands) == 1 and not value.name:
                self._base_names[value] = f"{self._base_names[value.operands[0]]}_subset"
            elif value not in self._base_names:
                self._base_names[value] = f"{consumer_names[value]}_{value.op.name.lower()}"

    def allocate_name(self, value: Value) -> str:
        """Return a new identifier for `value`. Repeats are numbered: `name`, `name_2`, ..."""
        name = self._base_names[value]
        self._use_counts[name] += 1
        return name if self._use_counts[name] == 1 else f"{name}_{self._use_counts[name]}"
