"""A genome that carries its own training hyperparameters."""

from dataclasses import dataclass, fields, replace
from typing import Annotated, NamedTuple, Self

import numpy as np

from eciton.recurrent.genome import Genome
from eciton.recurrent.kernel.regularization import RecurrentRegularization
from eciton.utils.arrays import Float32Array
from eciton.utils.stored_models import store_as


class Hyperparameters(NamedTuple):
    update_count: int
    learning_rate: float
    weight_decay: float
    dropout: float  # the probability that an update drops a weight
    huber_delta: float  # as in `TrainerConfig`
    residual_scale: float  # `TrainerConfig.error_scale`
    early_stop_threshold: float  # as in `TrainerConfig`
    max_weights: int  # the network is pruned to this weight count
    seed: int


@dataclass(frozen=True, eq=False)
class CandidateNetwork(Genome):
    """Edges from inputs directly to outputs form a fitted linear model, and are frozen.

    The other edges learn its residuals, whose scale is `hyperparameters.residual_scale`.
    """

    hyperparameters: Annotated[Hyperparameters, store_as("regimen")]
    # [inputs] as in `RecurrentRegularization`
    input_noise_std: Annotated[Float32Array, store_as("shifts")]

    @classmethod
    def from_genome(
        cls, genome: Genome, hyperparameters: Hyperparameters, input_noise_std: Float32Array
    ) -> Self:
        graph = {field.name: getattr(genome, field.name) for field in fields(genome)}
        return cls(**graph, hyperparameters=hyperparameters, input_noise_std=input_noise_std)

    def with_residual_scale(self, residual_scale: float) -> Self:
        """Return this network with its nonlinear part rescaled to residuals of another size."""
        is_scaled = (self.sources >= self.inputs) & (self.targets >= self.first_output_index)
        ratio = np.float32(residual_scale / self.hyperparameters.residual_scale)
        return replace(
            self,
            weights=np.where(is_scaled, self.weights * ratio, self.weights),
            hyperparameters=self.hyperparameters._replace(residual_scale=residual_scale),
        )

    @property
    def learning_rate_scales(self) -> Float32Array:
        """[edges] The typical magnitude of each weight's updates; 0 for a frozen weight."""
        scales = np.where(self.sources < self.inputs, 0, self.hyperparameters.residual_scale)
        return np.where(self.targets >= self.first_output_index, scales, 1).astype(np.float32)

    def sample_regularization(self, rng: np.random.Generator) -> RecurrentRegularization:
        edge_scales = self.learning_rate_scales[self.live_edges]
        parameter_scales = np.ones(self.weight_count - len(edge_scales), np.float32)
        # The output biases are frozen along with the linear model, if there is one.
        parameter_scales[-self.outputs :] = edge_scales.all()
        scales, dropout = np.append(parameter_scales, edge_scales), self.hyperparameters.dropout
        return RecurrentRegularization.sample_noise(scales, dropout, self.input_noise_std, rng)
