"""The options of an image classifier, validated before any image is read."""

import re
from numbers import Real
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from eciton.convolutional.design import Design
from eciton.convolutional.recipes import ImageRunSettings, RecipeName, TrainingRecipe
from eciton.discrete.strategies import get_choice_strategy_class
from eciton.errors import InputError
from eciton.search.options import SearchOptions
from eciton.search.settings import Settings, partition_settings

DeviceName = Literal["auto", "cpu", "cuda"]
# In a search these set a candidate's workload. The final training uses `final_<key>` instead.
_WORKLOAD_SETTING_KEYS = {"cells", "filters", "images", "epochs"}


def _parse_image_size(value: Any) -> Any:
    if isinstance(value, str):
        value = re.split(r"\s*[x\u00d7,]\s*", value.strip().lower())
        return value * 2 if len(value) == 1 else value
    value = value.tolist() if hasattr(value, "tolist") else value
    return (value, value) if isinstance(value, int) else value


def _reject_gene_sequence(value: Any) -> Any:
    is_numeric = isinstance(value, list | tuple) and any(isinstance(item, Real) for item in value)
    if is_numeric or hasattr(value, "__array__"):
        raise ValueError("these are genes, so pass design=eciton.decode(genes)")
    return value


SideLength = Annotated[int, Field(ge=1)]
ImageSize = Annotated[tuple[SideLength, SideLength], BeforeValidator(_parse_image_size)]


class ResolvedImageSettings(NamedTuple):
    strategy: Settings
    run: ImageRunSettings
    candidate_overrides: dict[str, Any]  # recipe fields that the user set
    final_overrides: dict[str, Any]


class ImageOptions(SearchOptions):
    recipe: RecipeName = "auto"
    epochs: float | None = Field(None, gt=0)
    device: DeviceName = "auto"
    size: ImageSize | None = None
    grey: bool = False
    # If set, this design is trained and the search is skipped.
    design: Annotated[Design | None, BeforeValidator(_reject_gene_sequence)] = None

    @model_validator(mode="after")
    def _reject_search_options_with_design(self) -> Self:
        if self.design and (self.evaluations or self.strategy != "auto"):
            raise ValueError("Passing design skips the search. Remove strategy and evaluations")
        return self

    @property
    def budget_seconds(self) -> float | None:
        """The wall time limit. A `design` with a recipe or an epoch count has none by default."""
        has_epochs = self.recipe != "auto" or self.epochs or "epochs" in self.settings
        return self.budget if self.design and has_epochs else super().budget_seconds

    @property
    def is_grey(self) -> bool:
        return self.grey or self.recipe == "grey"

    @property
    def final_recipe(self) -> RecipeName:
        return self.recipe if self.design else self.resolve_settings().run.final_recipe

    def resolve_settings(self) -> ResolvedImageSettings:
        epochs = {} if self.epochs is None else {"epochs": self.epochs}
        if epochs.keys() & self.settings.keys():
            raise InputError("epochs is set twice, as an option and as a setting. Remove one.")
        if self.design:
            (recipe,) = partition_settings(self.settings | epochs, TrainingRecipe)
            overrides = recipe.model_dump(exclude_unset=True)
            return ResolvedImageSettings(Settings(), ImageRunSettings(), {}, overrides)
        strategy_settings_type = get_choice_strategy_class(self.strategy).settings_type
        strategy, run, recipe = partition_settings(
            self.settings | epochs, strategy_settings_type, ImageRunSettings, TrainingRecipe
        )
        for key in ("rungs", "conventional"):
            if getattr(run, key) and self.strategy != "auto":
                raise InputError(f"Only the strategy auto has {key}. Remove that setting.")
        final = recipe.model_dump(exclude_unset=True, exclude=_WORKLOAD_SETTING_KEYS) | {
            key: value for key in _WORKLOAD_SETTING_KEYS if (value := getattr(run, f"final_{key}"))
        }
        return ResolvedImageSettings(strategy, run, recipe.model_dump(exclude_unset=True), final)
