"""Convert ants' paths through clustered nodes into the edges of a network."""

from dataclasses import dataclass, field

from numpy.random import Generator

_LOOP_PROBABILITY = 0.25


@dataclass
class EdgeBuilder:
    """Hidden nodes are indexed in order of y, so an undelayed edge must go to a higher index."""

    lags: dict[int, float]  # by hidden or output node
    edges: dict[tuple[int, int, float], int] = field(default_factory=dict)  # (source, target, skip)

    def add_path(self, source: int, lag: float, path: list[int], loop_rng: Generator | None) -> int:
        """Connect input `source`, at `lag` rows back, along `path`. Return its first edge index.

        Repeated nodes are skipped, as are steps that would read the future or form a cycle within a
        row. With `loop_rng`, some nodes also get an edge of skip 1 to a node already visited.
        """
        first_edge, visited = None, []
        for node in path:
            # Rounded, so that means of integer lags give integer skips.
            skip = round(max(lag - self.lags[node], 0), 2)
            if node in visited or (skip < 1 and node < source):
                continue
            edge = self._add_edge(source, node, skip)
            first_edge = edge if first_edge is None else first_edge
            source, lag = node, self.lags[node]
            visited.append(node)
            if loop_rng and node != path[-1] and loop_rng.random() < _LOOP_PROBABILITY:
                self._add_edge(node, visited[loop_rng.integers(len(visited))], 1)
        assert first_edge is not None  # the last node is an output, which is never skipped
        return first_edge

    def _add_edge(self, source: int, target: int, skip: float) -> int:
        return self.edges.setdefault((source, target, skip), len(self.edges))
