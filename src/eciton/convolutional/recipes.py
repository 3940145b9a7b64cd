"""Training hyperparameters, search settings, and the thesis's four recipes."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from eciton.convolutional.chromosome import DEFAULT_NODE_COUNT
from eciton.convolutional.design import NetworkScale, Operation, select_operations
from eciton.search.settings import CommaSeparated, Settings

RecipeName = Literal["auto", "grey", "global", "local", "final"]
DropoutRates = Annotated[
    CommaSeparated[Annotated[float, Field(ge=0, lt=1)]], Field(min_length=4, max_length=4)
]
CellCount = Annotated[int, Field(ge=1, le=32)]
FilterCount = Annotated[int, Field(ge=1, le=256)]
ImageCount = Annotated[int, Field(ge=2)]
EpochCount = Annotated[float, Field(gt=0, le=1e6)]


class ImageRunSettings(Settings):
    nodes: int = Field(DEFAULT_NODE_COUNT, ge=1, le=16, description="Nodes in each cell.")
    grow_to: int | None = Field(
        None, ge=2, le=16, description="Node count to grow the cells to halfway, such as 5."
    )
    kernel_sizes: CommaSeparated[Annotated[Literal[3, 5, 7, 9, 11], BeforeValidator(int)]] = Field(
        (3, 5), description="The allowed sizes k of a 1xk, kx1 convolution, as a list."
    )
    rungs: int | None = Field(
        None, ge=1, le=5, description="Successive halving rungs; 1 for none. Default: up to 3."
    )
    conventional: int | None = Field(
        None, ge=0, le=1000, description="Seed designs that start auto's search. Default: up to 12."
    )
    search_share: float = Field(
        0.45, gt=0, lt=1, description="Fraction of the time budget spent before final training."
    )
    final_recipe: RecipeName = Field("auto", description="The recipe for final training.")
    final_cells: CellCount | None = Field(None, description="Default: from final_recipe.")
    final_filters: FilterCount | None = Field(None, description="Default: from final_recipe.")
    final_images: ImageCount | None = Field(None, description="Default: from final_recipe.")
    final_epochs: EpochCount | None = Field(None, description="Default: from final_recipe.")

    @model_validator(mode="after")
    def _validate_grow_to(self) -> Self:
        if self.grow_to and self.grow_to <= self.nodes:
            raise ValueError(f"grow_to must be more than nodes={self.nodes}")
        return self

    @property
    def operations(self) -> tuple[Operation, ...]:
        return select_operations(self.kernel_sizes)


class TrainingRecipe(Settings):
    """Training hyperparameters. With `flips=None`, final training tests for flip invariance."""

    cells: CellCount = Field(1, description="Normal cells in each of the three stages.")
    filters: FilterCount = Field(8, description="The width of the first stage.")
    images: ImageCount | None = Field(None, description="Train on at most this many images.")
    validation_images: int | None = Field(None, ge=1, description="Maximum images to score on.")
    epochs: EpochCount = Field(1, description="Passes over the images; may be a fraction.")
    batch: int = Field(64, ge=2, le=65536, description="Batch size, in images.")
    optimizer: Literal["adam", "adamw"] = Field(
        "adamw", description="adamw decouples weight decay."
    )
    weight_decay: float = Field(0.05, ge=0, description="Multiplied by the learning rate.")
    peak_rate: float = Field(0.015, gt=0, description="The maximum learning rate of the cycle.")
    base_rate: float = Field(0, ge=0, description="The initial and final learning rate.")
    peak_at: float = Field(0.2, gt=0, lt=1, description="Fraction of training before peak_rate.")
    clip: float = Field(1, ge=0, description="Maximum gradient norm; 0 disables clipping.")
    dropout: DropoutRates = Field(
        (0.02,) * 4, description="Rates for the three stages and the head."
    )
    flips: bool | None = Field(False, description="Flip half of the images horizontally.")
    shift: int = Field(0, ge=0, description="Shift each image by up to this many pixels.")
    cutout: float = Field(0, ge=0, le=1, description="Mask a box with this fraction of each side.")
    mixup: float = Field(0, ge=0, le=1, description="Fraction of batches that use mixup.")
    cutmix: float = Field(0, ge=0, le=1, description="Fraction of batches that use CutMix.")
    balance: float = Field(
        0.5, ge=0, le=1, description="Oversample rare classes: 0 for none, 1 for equal counts."
    )
    standardise: bool = Field(True, description="Scale to mean 0 and variance 1, not 0 to 1.")
    recalibrate: bool = Field(True, description="Recompute batch norm statistics at the end.")
    fitness: Literal["loss", "accuracy"] = Field("loss", description="The ranking metric.")
    gpu_steps: Literal["graph", "compiled", "eager"] = Field(
        "graph", description="A CUDA graph, also compiled in final training, or eager steps."
    )

    @property
    def scale(self) -> NetworkScale:
        return NetworkScale(self.cells, self.filters)

    def count_training_images(self, image_count: int) -> int:
        return min(image_count, self.images or image_count)

    def count_steps(self, image_count: int) -> int:
        return max(round(self.epochs * self.count_training_images(image_count) / self.batch), 1)

    def compute_learning_rate(self, progress: float) -> float:
        """Return the rate of a triangular one-cycle schedule at `progress`, from 0 to 1."""
        peak_fraction = min(progress / self.peak_at, (1 - progress) / (1 - self.peak_at))
        return self.base_rate + (self.peak_rate - self.base_rate) * peak_fraction

    def with_changes(self, **changes: Any) -> TrainingRecipe:
        return self.model_copy(update=changes)

    def without_compilation(self) -> TrainingRecipe:
        """Disable compilation, which takes a minute or more and pays off only in final training."""
        return self.with_changes(gpu_steps="graph") if self.gpu_steps == "compiled" else self

    def with_decay_per_step(self, decay: float) -> TrainingRecipe:
        """Convert the thesis's `decay`, which TensorFlow does not multiply by the learning rate."""
        return self.with_changes(weight_decay=decay / ((self.base_rate + self.peak_rate) / 2))


_THESIS_BASE_RECIPE = TrainingRecipe(
    cells=2,
    filters=4,
    validation_images=10_000,
    batch=1000,
    base_rate=0.001,
    peak_at=0.5,
    clip=0,
    dropout=(0.05, 0.1, 0.15, 0.2),
    flips=True,
    shift=4,
    balance=0,
    standardise=False,
    recalibrate=False,
    fitness="accuracy",
)
THESIS_RECIPES: dict[RecipeName, TrainingRecipe] = {
    "grey": _THESIS_BASE_RECIPE.with_changes(
        filters=2,
        images=10_000,
        validation_images=2000,
        epochs=14,
        batch=100,
        optimizer="adam",
        weight_decay=0,
        peak_rate=0.1,
        dropout=(0.025, 0.05, 0.075, 0.1),
        flips=False,
        shift=0,
        fitness="loss",
    ),
    "global": _THESIS_BASE_RECIPE.with_changes(
        images=20_000, epochs=300, peak_rate=0.05
    ).with_decay_per_step(1e-7),
    "local": _THESIS_BASE_RECIPE.with_changes(
        images=40_000, epochs=200, peak_rate=0.1
    ).with_decay_per_step(1e-7),
    # Its dropout and decay depend on the network's size: see `interpolate_regularization`.
    "final": _THESIS_BASE_RECIPE.with_changes(
        cells=4, filters=16, epochs=900, batch=512, peak_rate=0.05, cutmix=1
    ),
}
