"""A design that matches the thesis's description and weight count of its best design."""

from eciton.convolutional.design import OPERATIONS, After, Cell, Design, Edge, Node


def build_node(first, second, *after):
    """Build a node from two (state, operation index) edges and the fields of an `After`."""
    return Node(tuple(Edge(state, OPERATIONS[op]) for state, op in (first, second)), After(*after))


REFERENCE_DESIGN = Design(
    Cell(
        (
            build_node((0, 2), (1, 9), "relu", "before", True),
            build_node((0, 2), (1, 10), "leaky_relu", "after", True),
            build_node((0, 2), (2, 3), "selu", "before", True),
        ),
        After("elu", "after", True),
    ),
    Cell(
        (
            build_node((0, 2), (1, 4), "relu", "before", True),
            build_node((2, 11), (2, 4), "leaky_relu", "before", False),
            build_node((2, 2), (0, 1), "selu", "after", True),
        ),
        After("elu", "before", False),
    ),
    After("relu", "before", True),
)
