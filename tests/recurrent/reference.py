"""A slow float64 network, written from the published equations and sharing no product code.

Gradients come from the complex-step method: each weight in turn gets a tiny imaginary part, and
the loss's imaginary part is then its derivative, free of the rounding of finite differences.
"""

import math

import numpy as np

from eciton.recurrent.cells import CELLS

COMPLEX_STEP = 1e-30
PARAMETER_COUNTS = {"linear": 1, "simple": 1, "logistic": 1, "product": 2, "total": 1, "gated": 2}
PARAMETER_COUNTS |= {"ugrnn": 6, "mgu": 6, "gru": 9, "lstm": 11, "delta": 6}


def sigmoid(x):
    return (1 + np.tanh(x / 2)) / 2


def clamp_state(x):
    return np.where(np.abs(x.real) < 4, x, 4 * np.sign(x.real))


def evaluate_cell(name, p, x, y, h, c):
    def compute_gate(first, state):
        return p[first] * x + p[first + 1] * state + p[first + 2]

    match name:
        case "linear":
            return x + p[0], c
        case "simple":
            return np.tanh(x + p[0]), c
        case "logistic":
            return sigmoid(x + p[0]), c
        case "product":
            return clamp_state((x + p[0]) * (y + p[1])), c
        case "total":
            return clamp_state(x + p[0]), c
        case "gated":
            return clamp_state(x + p[0]) * sigmoid(2 * (y + p[1])), c
        case "ugrnn":
            g = sigmoid(compute_gate(0, h))
            return g * h + (1 - g) * np.tanh(compute_gate(3, h)), c
        case "mgu":
            g = sigmoid(compute_gate(0, h))
            return (1 - g) * h + g * np.tanh(compute_gate(3, g * h)), c
        case "gru":
            z, r = sigmoid(compute_gate(0, h)), sigmoid(compute_gate(3, h))
            return z * h + (1 - z) * np.tanh(compute_gate(6, r * h)), c
        case "lstm":
            i, o, g = (
                sigmoid(compute_gate(0, c)),
                sigmoid(compute_gate(3, c)),
                sigmoid(compute_gate(6, c) + 1),
            )
            c = clamp_state(g * c + i * np.tanh(p[9] * x + p[10]))
            return o * c, c
        case "delta":
            m = p[0] * h
            new = np.tanh((p[1] + 2) * m * x + (p[2] + 1) * m + (p[3] + 1) * x + p[4])
            r = sigmoid(x + p[5])
            return np.tanh((1 - r) * new + r * h), c
    raise AssertionError(f"the reference lacks the cell {name}")


def find_reachable_nodes(seeds, pairs):
    reached = set(seeds)
    while frontier := {head for tail, head in pairs if tail in reached} - reached:
        reached |= frontier
    return reached


class ReferenceNetwork:
    def __init__(self, genome):
        self.genome = genome
        pairs = list(zip(genome.sources.tolist(), genome.targets.tolist(), strict=True))
        self.outputs = range(genome.node_count - genome.outputs, genome.node_count)
        reachable = find_reachable_nodes(range(genome.inputs), pairs)
        reaches_output = find_reachable_nodes(self.outputs, [(b, a) for a, b in pairs])
        live = sorted((reachable & reaches_output | set(self.outputs)) - set(range(genome.inputs)))
        self.names = {node: CELLS[genome.cells[node - genome.inputs]].name for node in live}
        self.edges = [e for e, (a, b) in enumerate(pairs) if a in reachable and b in reaches_output]
        parameters = [
            genome.parameters[n - genome.inputs, : PARAMETER_COUNTS[self.names[n]]] for n in live
        ]
        self.weights = np.concatenate([*parameters, genome.weights[self.edges]]).astype(np.float64)

    def compute_outputs(self, inputs, weights=None, window=None):
        """Return [outputs, rows, variants] for one series and [weights, variants] `weights`.

        With `window`, imaginary parts are dropped between windows, which truncates gradients.
        """
        genome, rows = self.genome, inputs.shape[1]
        weights = self.weights[:, None] if weights is None else weights
        h = np.zeros((genome.node_count, rows, weights.shape[1]), weights.dtype)
        c = np.zeros_like(h)
        h[: genome.inputs] = inputs[:, :, None]
        edge_weights = weights[len(weights) - len(self.edges) :]

        def read_delayed(values, node, now, skip):
            if now < skip:
                return 0
            is_truncated = window and (now - skip) // window < now // window
            return values[node, now - skip].real if is_truncated else values[node, now - skip]

        for t in range(rows):
            first = 0
            for node, name in self.names.items():
                sums = [0, 0]
                for edge, weight in zip(self.edges, edge_weights, strict=True):
                    if genome.targets[edge] == node:
                        source, skip = genome.sources[edge], genome.skips[edge]
                        fraction, whole_rows = skip % 1, math.floor(skip)
                        value = (1 - fraction) * read_delayed(h, source, t, whole_rows)
                        value = value + fraction * read_delayed(h, source, t, whole_rows + 1)
                        sums[int(genome.second_port[edge])] += weight * value
                states = read_delayed(h, node, t, 1), read_delayed(c, node, t, 1)
                h[node, t], c[node, t] = evaluate_cell(name, weights[first:], *sums, *states)
                first += PARAMETER_COUNTS[name]
        return h[self.outputs]

    def compute_loss(self, series, weights, window=None):
        """Return half the summed squared error over (inputs, targets) pairs, for each variant."""
        total = np.zeros(weights.shape[1], weights.dtype)
        for inputs, targets in series:
            errors = self.compute_outputs(inputs, weights, window) - targets[:, :, None]
            total += (errors[~np.isnan(targets)] ** 2).sum(axis=0) / 2
        return total

    def compute_gradient(self, series, window=None, weights=None):
        weights = self.weights if weights is None else weights
        perturbed = weights[:, None] + COMPLEX_STEP * 1j * np.eye(len(weights))
        return self.compute_loss(series, perturbed, window).imag / COMPLEX_STEP

    def compute_finite_differences(self, series, step=1e-6):
        perturbations = step * np.eye(len(self.weights))
        up, down = (
            self.compute_loss(series, self.weights[:, None] + sign * perturbations)
            for sign in (1, -1)
        )
        return (up - down) / (2 * step)
