"""One canonical form for all the designs that build the same network."""

from dataclasses import replace
from typing import Any

from eciton.convolutional.design import FIRST_NODE_STATE, After, Cell, Design, Edge, Node


def canonicalize_design(design: Design, has_dropout: bool = True) -> Design:
    """Without `has_dropout`, all dropout rates are 0 and the blocks' `dropout` has no effect."""

    def canonicalize_block(block: After) -> After:
        return replace(block, dropout=block.dropout and has_dropout)

    def canonicalize_cell(cell: Cell, is_reduction: bool) -> Cell:
        def canonicalize_edge(edge: Edge) -> Edge:
            is_strided = is_reduction and edge.state < FIRST_NODE_STATE
            is_convolution = is_strided and edge.operation == "identity"
            return Edge(edge.state, "conv_1x1") if is_convolution else edge

        nodes = []
        for node in cell.nodes:
            first, second = map(canonicalize_edge, node.edges)
            nodes.append(Node((first, second), canonicalize_block(node.after)))
        return Cell(_sort_nodes(nodes), canonicalize_block(cell.after))

    normal = canonicalize_cell(design.normal, is_reduction=False)
    reduction = canonicalize_cell(design.reduction, is_reduction=True)
    return Design(normal, reduction, canonicalize_block(design.head))


def _sort_nodes(nodes: list[Node]) -> tuple[Node, ...]:
    """Sort topologically, taking the smallest ready node next. Structural ranks break ties."""
    ranks = _compute_structural_ranks(nodes)
    new_states = {state: state for state in range(FIRST_NODE_STATE)}
    pending, ordered = dict(enumerate(nodes, FIRST_NODE_STATE)), list[Node]()
    while pending:
        (first, second), _, _, state = min(
            (
                sorted(Edge(new_states[e.state], e.operation) for e in n.edges),
                n.after.layer_names,
                ranks[s],
                s,
            )
            for s, n in pending.items()
            if all(edge.state in new_states for edge in n.edges)
        )
        new_states[state] = len(new_states)
        ordered.append(Node((first, second), pending.pop(state).after))
    return tuple(ordered)


def _compute_structural_ranks(nodes: list[Node]) -> dict[int, int]:
    """Rank each state by its inputs and consumers, independently of the node numbering."""
    by_state = dict(enumerate(nodes, FIRST_NODE_STATE))
    edges = [(e.state, e.operation, state) for state, n in by_state.items() for e in n.edges]
    ranks = {state: min(state, FIRST_NODE_STATE) for state in range(FIRST_NODE_STATE + len(nodes))}
    for _ in nodes:
        signatures: dict[int, Any] = {
            state: (
                rank,
                by_state[state].after.layer_names if state in by_state else (),
                sorted((op, ranks[source]) for source, op, target in edges if target == state),
                sorted((op, ranks[target]) for source, op, target in edges if source == state),
            )
            for state, rank in ranks.items()
        }
        ordered = sorted(signatures.values())
        ranks = {state: ordered.index(signature) for state, signature in signatures.items()}
    return ranks
