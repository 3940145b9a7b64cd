"""The genetic encoding that EXAMM and NEAT evolve, and its conversion to a `Genome`.

A node's ID is its innovation number: assigned once, then inherited. An edge is identified by its
`Link`, so two lineages that create the same edge agree on it without a shared table.
"""

from dataclasses import dataclass
from itertools import chain, compress
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, PlainSerializer

from eciton.recurrent.cells import CELL_CODES, MAX_CELL_PARAMETERS, PARAMETER_COUNTS
from eciton.recurrent.genome import Genome, NetworkShape
from eciton.utils.arrays import Float64Array

ZERO_PARAMETERS = (0.0,) * MAX_CELL_PARAMETERS


class NodeGene(NamedTuple):
    depth: float  # 0 for inputs, 1 for outputs
    cell: int = CELL_CODES["linear"]
    parameters: tuple[float, ...] = ZERO_PARAMETERS
    enabled: bool = True


class Link(NamedTuple):
    source: int
    target: int
    skip: int = 0


class EdgeGene(NamedTuple):
    weight: float
    enabled: bool = True


def _parse_edge_pairs(value: Any) -> Any:
    return value if isinstance(value, dict) else {tuple(link): edge for link, edge in value}


# JSON keys must be strings, so edges are stored as (link, gene) pairs.
EdgeGenes = Annotated[
    dict[Link, EdgeGene],
    BeforeValidator(_parse_edge_pairs),
    PlainSerializer(lambda edges: list(edges.items())),
]


@dataclass
class Genotype:
    """Node IDs start at 0 with the inputs, then the outputs. Hidden nodes have greater IDs."""

    nodes: dict[int, NodeGene]
    edges: EdgeGenes

    @classmethod
    def create_minimal(cls, shape: NetworkShape, weights: Float64Array) -> Self:
        """Connect every input to every output, with `weights` of shape [inputs, outputs]."""
        nodes = {
            node_id: NodeGene(float(node_id >= shape.input_count))
            for node_id in range(shape.input_count + shape.output_count)
        }
        edges = {
            Link(source, target): EdgeGene(weight)
            for source, row in enumerate(weights.tolist())
            for target, weight in enumerate(row, shape.input_count)
        }
        return cls(nodes, edges)

    def copy(self) -> Self:
        return type(self)(dict(self.nodes), dict(self.edges))

    def is_link_allowed(self, link: Link) -> bool:
        source, target = self.nodes[link.source].depth, self.nodes[link.target].depth
        # Outputs are unbounded, so a cycle of only outputs could diverge.
        return target > source if link.skip == 0 else target > 0 and not source == target == 1

    def get_active_links(self) -> list[Link]:
        """Return the links of the enabled edges between enabled nodes."""
        disabled_ids = {node_id for node_id, node in self.nodes.items() if not node.enabled}
        return [
            link
            for link, edge in self.edges.items()
            if edge.enabled and link.source not in disabled_ids and link.target not in disabled_ids
        ]

    def find_live_subgraph(self, shape: NetworkShape) -> tuple[list[int], list[Link]]:
        """Return the node IDs and links on a path from an input to an output."""
        node_ids, links = self._sort_node_ids(), self.get_active_links()
        genome = self._build_genome(shape, node_ids, links)
        nodes = compress(node_ids, (genome.live_nodes & genome.reachable_nodes).tolist())
        return list(nodes), list(compress(links, genome.live_edges.tolist()))

    def to_genome(self, shape: NetworkShape) -> Genome:
        return self._build_genome(shape, self._sort_node_ids(), self.get_active_links())

    def update_weights(self, trained: Genome) -> None:
        """Copy the weights and cell parameters of `trained`, which must derive from `to_genome`."""
        for link, weight in zip(self.get_active_links(), trained.weights.tolist(), strict=True):
            self.edges[link] = EdgeGene(weight)
        non_inputs = self._sort_node_ids()[trained.inputs :]
        for node_id, row in zip(non_inputs, trained.parameters.tolist(), strict=True):
            self.nodes[node_id] = self.nodes[node_id]._replace(parameters=tuple(row))

    def get_weights(self) -> list[float]:
        parameters = [
            node.parameters[: PARAMETER_COUNTS[node.cell]]
            for node in self.nodes.values()
            if node.depth
        ]
        return [*(edge.weight for edge in self.edges.values()), *chain(*parameters)]

    def _sort_node_ids(self) -> list[int]:
        return [
            node_id
            for _, node_id in sorted(
                [(node.depth, node_id) for node_id, node in self.nodes.items()]
            )
        ]

    def _build_genome(self, shape: NetworkShape, node_ids: list[int], links: list[Link]) -> Genome:
        indices = {node_id: index for index, node_id in enumerate(node_ids)}
        non_inputs = [self.nodes[node_id] for node_id in node_ids[shape.input_count :]]
        return Genome.from_arrays(
            shape,
            [node.cell for node in non_inputs],
            [node.parameters for node in non_inputs],
            [indices[link.source] for link in links],
            [indices[link.target] for link in links],
            [link.skip for link in links],
            [self.edges[link].weight for link in links],
        )
