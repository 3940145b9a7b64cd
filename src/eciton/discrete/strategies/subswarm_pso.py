"""The cooperating subswarms of Morgan's thesis (algorithm 11)."""

from collections.abc import Sequence

from eciton.discrete.space import ChoiceSpace
from eciton.discrete.strategies.pso import Pso


class SubswarmPso(Pso):
    """One swarm per partition. The other swarms' global bests fill a particle's other positions."""

    @staticmethod
    def partition_positions(space: ChoiceSpace) -> list[Sequence[int]]:
        partitions: list[Sequence[int]] = [
            [position for group in partition.position_groups for position in group]
            for partition in space.variable_partitions
        ]
        if len(partitions) > 1:
            return partitions
        positions = space.variable_positions
        half = len(positions) // 2
        return [positions[:half], positions[half:]] if half else [positions]
