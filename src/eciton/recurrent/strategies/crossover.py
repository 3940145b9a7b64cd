"""EXAMM's crossover, which also blends the parents' trained weights."""

from numpy.random import Generator

from eciton.recurrent.genome import NetworkShape
from eciton.recurrent.strategies.genotype import EdgeGene, Genotype, Link


def cross_genotypes(
    fitter: Genotype, weaker: Genotype, shape: NetworkShape, rng: Generator
) -> Genotype:
    fitter_live, weaker_live = (
        set(parent.find_live_subgraph(shape)[1]) for parent in (fitter, weaker)
    )
    links = list(fitter.edges | weaker.edges)
    # Weights are sampled on the line through both parents' values, mostly beyond the fitter's.
    factors = rng.uniform(-0.5, 1.5, len(links)).tolist()
    edges: dict[Link, EdgeGene] = {}
    for link, factor in zip(links, factors, strict=True):
        fitter_edge, weaker_edge = fitter.edges.get(link), weaker.edges.get(link)
        if fitter_edge and weaker_edge:
            weight = fitter_edge.weight + factor * (fitter_edge.weight - weaker_edge.weight)
            edges[link] = EdgeGene(weight, link in fitter_live or link in weaker_live)
        elif fitter_edge:
            edges[link] = EdgeGene(fitter_edge.weight, link in fitter_live)
        elif weaker_edge:
            edges[link] = EdgeGene(weaker_edge.weight, link in weaker_live and rng.random() < 0.5)

    # Keep one recurrent edge per ordered pair of nodes: the first enabled one, if there is any.
    recurrent: dict[tuple[int, int], Link] = {}
    for link in sorted((link for link in edges if link.skip), key=lambda k: not edges[k].enabled):
        if recurrent.setdefault(link[:2], link) != link:
            del edges[link]

    used_ids = {node_id for link, edge in edges.items() if edge.enabled for node_id in link[:2]}
    nodes = {}
    for node_id, node in (weaker.nodes | fitter.nodes).items():
        if node.depth and node_id in fitter.nodes and node_id in weaker.nodes:
            factor = rng.uniform(-0.5, 1.5)
            pairs = zip(node.parameters, weaker.nodes[node_id].parameters, strict=True)
            node = node._replace(parameters=tuple(a + factor * (a - b) for a, b in pairs))
        nodes[node_id] = node._replace(enabled=node.depth in (0, 1) or node_id in used_ids)
    return Genotype(nodes, edges)
