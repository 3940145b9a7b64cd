"""EXAMM's mutation operators. Each modifies a genotype in place and returns whether it applied."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal, get_args

import numpy as np
from numpy.random import Generator

from eciton.recurrent.cells import MAX_CELL_PARAMETERS
from eciton.recurrent.genome import NetworkShape
from eciton.recurrent.strategies.base import sample_item
from eciton.recurrent.strategies.genotype import EdgeGene, Genotype, Link, NodeGene

MutationOperator = Literal[
    "clone",
    "add_edge",
    "add_recurrent_edge",
    "enable_edge",
    "disable_edge",
    "split_edge",
    "add_node",
    "enable_node",
    "disable_node",
    "split_node",
    "merge_nodes",
]
MUTATION_OPERATORS: tuple[MutationOperator, ...] = get_args(MutationOperator)


@dataclass
class Mutation:
    """Applies one operator to `genes`. It caches the live subgraph, so use it for one mutation."""

    genes: Genotype
    shape: NetworkShape
    rng: Generator
    sample_weight: Callable[[], float]
    allocate_node_id: Callable[[], int]
    cells: Sequence[int]
    max_skip: int

    def apply_operator(self, operator: MutationOperator) -> bool:
        # An earlier mutation may have disconnected the network. Most operators need a live link.
        needs_no_live_link = operator.startswith("enable") or operator in ("clone", "disable_edge")
        return bool((needs_no_live_link or self._live_links) and getattr(self, operator)())

    def clone(self) -> bool:
        return True

    def add_edge(self) -> bool:
        endpoints = [sample_item(self._live_nodes, self.rng) for _ in range(2)]
        return self._connect_nodes(Link(*sorted(endpoints, key=self._get_depth)))

    def add_recurrent_edge(self) -> bool:
        targets = [node for node in self._live_nodes if self._get_depth(node) > 0]
        endpoints = sample_item(self._live_nodes, self.rng), sample_item(targets, self.rng)
        return self._connect_nodes(Link(*endpoints, self._sample_skip(recurrent=True)))

    def enable_edge(self) -> bool:
        return self._toggle_edge(enabled=True)

    def disable_edge(self) -> bool:
        return self._toggle_edge(enabled=False)

    def split_edge(self) -> bool:
        link = sample_item(self._live_links, self.rng)
        node = self._create_node((self._get_depth(link.source) + self._get_depth(link.target)) / 2)
        if node is None:
            return False
        self.genes.edges[link] = self.genes.edges[link]._replace(enabled=False)
        self._connect_nodes(Link(link.source, node, self._sample_skip(link.skip > 0)))
        self._connect_nodes(Link(node, link.target, self._sample_skip(link.skip > 0)))
        return True

    def add_node(self) -> bool:
        live_nodes, links, depth = self._live_nodes, self._live_links, self.rng.random()
        if (node := self._create_node(depth)) is None:
            return False
        recurrent_fraction = fmean(link.skip > 0 for link in links)
        for is_incoming, candidates in (
            (1, [other for other in live_nodes if self._get_depth(other) < depth]),
            (0, [other for other in live_nodes if self._get_depth(other) > depth]),
        ):
            counts = Counter(link[is_incoming] for link in links)
            degrees = [counts[other] for other in live_nodes]
            degree = max(1, int(2 + self.rng.normal(np.mean(degrees), np.std(degrees))))
            for other in self.rng.permutation(candidates)[:degree].tolist():
                skip = self._sample_skip(self.rng.random() < recurrent_fraction)
                self._connect_nodes(
                    Link(other, node, skip) if is_incoming else Link(node, other, skip)
                )
        return True

    def enable_node(self) -> bool:
        return self._toggle_node(
            [node_id for node_id, node in self.genes.nodes.items() if not node.enabled]
        )

    def disable_node(self) -> bool:
        return self._toggle_node([node for node in self._live_nodes if self._get_depth(node) < 1])

    def split_node(self) -> bool:
        if not self._live_hidden_nodes:
            return False
        old_node = sample_item(self._live_hidden_nodes, self.rng)
        links = self._get_incident_links({old_node})
        incoming = [link for link in links if link.target == old_node and not link.skip]
        outgoing = [link for link in links if link.source == old_node and not link.skip]
        if not incoming or not outgoing:
            return False
        for _ in range(2):
            inherited = [link for link in links if self.rng.random() < 0.5]
            inherited += [
                sample_item(required_links, self.rng)
                for required_links in (incoming, outgoing)
                if not {*required_links} & {*inherited}
            ]
            source_depth = fmean(
                self._get_depth(link.source) for link in inherited if link in incoming
            )
            target_depth = fmean(
                self._get_depth(link.target) for link in inherited if link in outgoing
            )
            self._add_replacement_node({old_node}, (source_depth + target_depth) / 2, inherited)
        return self._toggle_node([old_node])

    def merge_nodes(self) -> bool:
        if len(self._live_hidden_nodes) < 2:
            return False
        pair = self.rng.permutation(self._live_hidden_nodes)[:2].tolist()
        self._add_replacement_node(
            set(pair), fmean(map(self._get_depth, pair)), self._get_incident_links(set(pair))
        )
        return all(self._toggle_node([old_node]) for old_node in pair)

    def _add_replacement_node(
        self, old_nodes: set[int], depth: float, links: Iterable[Link]
    ) -> None:
        """Create a node that takes over `links` from `old_nodes`, with new weights and skips."""
        if (node := self._create_node(depth)) is None:
            return
        for link in links:
            endpoints = [node if endpoint in old_nodes else endpoint for endpoint in link[:2]]
            if not link.skip:
                endpoints.sort(key=self._get_depth)
            self._connect_nodes(Link(endpoints[0], endpoints[1], self._sample_skip(link.skip > 0)))

    def _connect_nodes(self, link: Link) -> bool:
        edge = self.genes.edges.get(link)
        if not self.genes.is_link_allowed(link) or (edge and edge.enabled):
            return False
        self.genes.edges[link] = EdgeGene(edge.weight if edge else self.sample_weight())
        return True

    def _create_node(self, depth: float) -> int | None:
        if not 0 < depth < 1:  # depths 0 and 1 are reserved for inputs and outputs
            return None
        parameters = tuple(self.sample_weight() for _ in range(MAX_CELL_PARAMETERS))
        node_id = self.allocate_node_id()
        self.genes.nodes[node_id] = NodeGene(depth, sample_item(self.cells, self.rng), parameters)
        return node_id

    def _toggle_edge(self, enabled: bool) -> bool:
        links = [link for link, edge in self.genes.edges.items() if edge.enabled != enabled]
        if links:
            link = sample_item(links, self.rng)
            self.genes.edges[link] = self.genes.edges[link]._replace(enabled=enabled)
        return bool(links)

    def _toggle_node(self, node_ids: list[int]) -> bool:
        if node_ids:
            node = self.genes.nodes[node_id := sample_item(node_ids, self.rng)]
            self.genes.nodes[node_id] = node._replace(enabled=not node.enabled)
        return bool(node_ids)

    def _sample_skip(self, recurrent: bool) -> int:
        return int(self.rng.integers(1, self.max_skip + 1)) if recurrent else 0

    def _get_depth(self, node: int) -> float:
        return self.genes.nodes[node].depth

    def _get_incident_links(self, nodes: set[int]) -> list[Link]:
        return [link for link in self._live_links if link.source in nodes or link.target in nodes]

    @cached_property
    def _live_subgraph(self) -> tuple[list[int], list[Link]]:
        return self.genes.find_live_subgraph(self.shape)

    @property
    def _live_nodes(self) -> list[int]:
        return self._live_subgraph[0]

    @property
    def _live_links(self) -> list[Link]:
        return self._live_subgraph[1]

    @property
    def _live_hidden_nodes(self) -> list[int]:
        return [node for node in self._live_nodes if 0 < self._get_depth(node) < 1]
