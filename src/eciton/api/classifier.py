"""`ImageClassifier`: validates its arguments and delegates. PyTorch is imported on first use."""

from __future__ import annotations  # `inspect.signature` would evaluate what is not imported

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from eciton.api.estimator import Estimator, create_driver
from eciton.classification.options import DeviceName, ImageOptions
from eciton.classification.provenance import ParentRun
from eciton.convolutional.design import Design
from eciton.convolutional.recipes import RecipeName
from eciton.errors import DataWarning, InputError
from eciton.runs.directory import RunDirectory
from eciton.runs.driver import PreparedRun
from eciton.runs.run import PathArgument
from eciton.runs.sources import locate_sources
from eciton.runs.writer import ProgressCallback, RunWriter
from eciton.utils.arrays import Float32Array
from eciton.utils.extras import require_extra

if TYPE_CHECKING:
    from eciton.classification.run import ImageRun
    from eciton.images.sources import ImageSource
    from eciton.images.unlabelled import ImageBatch


@dataclass(eq=False, kw_only=True)
class ImageClassifier(Estimator["ImageRun"]):
    """Searches for a small convolutional network, and trains the best design.

    The arguments are the options of `eciton classify`.

    Args:
        strategy: The search strategy; `eciton.strategies` lists them.
        settings: Settings of the strategy and the training recipe, as for `--set`.
        budget: Wall time, in seconds or as text such as "5m". Default: 60 seconds.
        evaluations: The number of candidates to evaluate, in place of `budget`.
        workers: The number of candidates trained concurrently. Default: derived from the device.
        max_weights: The maximum number of trained weights in any stored model.
        seed: The random seed, which also determines how the images are split.
        recipe: The training recipe: "auto" to derive it from the data and the budget, or one of
            the thesis's: "grey", "global", "local" or "final".
        epochs: Training epochs per candidate. Default: those of the recipe.
        device: "cpu", "cuda", or "auto" for CUDA if it is available.
        size: The size in pixels to which images are scaled: one side, (width, height) or "WxH".
            Default: at most 1,024 pixels in total.
        grey: Whether to convert the images to greyscale.
        design: A design to train without a search, from `eciton.decode` or `design_`.
        cluster: A Dask scheduler address, a Dask client or "local". Default: no cluster.
        out: A new run directory, written during the search. Default: keep the run in memory;
            `save` can write it later.
    """

    _estimator_type: ClassVar[str] = "classifier"

    strategy: str = "auto"
    settings: Mapping[str, Any] | None = None
    budget: float | str | None = None
    evaluations: int | None = None
    workers: int | None = None
    max_weights: int | None = None
    seed: int = 0
    recipe: RecipeName = "auto"
    epochs: float | None = None
    device: DeviceName = "auto"
    size: int | str | tuple[int, int] | None = None
    grey: bool = False
    design: Design | None = None
    cluster: Any = None
    out: PathArgument | None = None

    def fit(
        self,
        images: Any,
        labels: Any = None,
        *,
        validation: ImageSource | None = None,
        test: ImageSource | None = None,
        watch: ProgressCallback | None = None,
        started: float | None = None,
    ) -> Self:
        """Search for a design, train it, and return this classifier.

        Args:
            images: An array with shape (images, height, width) or (images, height, width,
                channels), PIL images or paths; or, without `labels`, a directory or `.npz` file.
            labels: The class of each image, with shape (images,).
            validation: Images for model selection: a directory, an `.npz` file or a pair
                (images, labels). Default: split off `images`.
            test: Images for the final score only, in the same forms as `validation`.
            watch: Called with the search state after every candidate and every step of the final
                training.
            started: The `time.monotonic` value from which the budget counts. Default: now.
        """
        sources = images if labels is None else (images, labels), validation, test
        return self._fit_sources(sources, None, watch, started)

    def train(
        self,
        images: Any = None,
        labels: Any = None,
        *,
        cells: int | None = None,
        filters: int | None = None,
        model: int | None = None,
        validation: ImageSource | None = None,
        test: ImageSource | None = None,
        watch: ProgressCallback | None = None,
        started: float | None = None,
        **options: Any,
    ) -> ImageClassifier:
        """Return a new classifier with this one's design trained from scratch.

        Args:
            images: Images as for `fit`. Default: the files that this classifier was fitted on,
                which must be unchanged.
            labels: The class of each image, with shape (images,).
            cells: The number of normal cells in each stage.
            filters: The number of filters in the first stage.
            model: A model ID from `front_`. Default: the selected model.
            validation: Images for model selection, as for `fit`.
            test: Images for the final score only, as for `fit`.
            watch: Called with the search state after every training step.
            started: The `time.monotonic` value from which the budget counts. Default: now.
            **options: The new classifier's arguments, such as `budget`, `epochs`, `recipe` and
                `out`.
        """
        scale = {key: n for key, n in (("cells", cells), ("filters", filters)) if n is not None}
        design = self.run_.get_model(model).network.spec.design
        successor = ImageClassifier(design=design, **options)
        successor.settings = {**(successor.settings or {}), **scale}
        if not successor.max_weights and not successor.settings.keys() & {"cells", "filters"}:
            successor.max_weights = self.max_weights
        sources = images if labels is None else (images, labels), validation, test
        has_same_read_options = False
        if images is None:
            manifest = self.run_.manifest
            stored = {role: paths[0] for role, paths in locate_sources(manifest, "train").items()}
            held_out = validation or stored.get("validation"), test or stored.get("test")
            sources = stored["data"], *held_out
            old = ImageOptions(**manifest.options)
            successor.size = old.size if successor.size is None else successor.size
            successor.grey = successor.grey or old.is_grey
            new = successor.parse_options()
            has_same_read_options = (new.size, new.is_grey) == (old.size, old.is_grey)
            has_same_read_options &= validation is None and test is None
        parent = ParentRun(self.run_, images is None, has_same_read_options)
        return successor._fit_sources(sources, parent, watch, started)

    def predict(self, images: Any, *, model: int | None = None) -> Any:
        """Return the most probable class of each image, with shape (images,).

        The result is an array, or a series for a pandas or Polars series or one-column frame.

        Args:
            images: Arrays, PIL images, image files, directories or `.npz` files.
            model: A model ID from `front_`. Default: the selected model.
        """
        from eciton.api.image_frames import convert_labels_to_input_type

        probabilities = self.predict_proba(images, model=model)
        return convert_labels_to_input_type(images, self.classes_[probabilities.argmax(axis=1)])

    def predict_proba(self, images: Any, *, model: int | None = None) -> Float32Array:
        """Return probabilities with shape (images, classes), in the order of `classes_`.

        Args:
            images: Arrays, PIL images, image files, directories or `.npz` files.
            model: A model ID from `front_`. Default: the selected model.
        """
        batch_results = []
        for batch, probabilities in self._predict_batches(images, model):
            for row, reason in batch.errors_by_row.items():
                raise InputError(f"Image {batch.names[row]} {reason}.")
            batch_results.append(probabilities)
        return np.concatenate(batch_results)

    def predict_table(self, images: Any, *, model: int | None = None) -> Any:
        """Return a frame with the columns `image`, `label` and `confidence` (0 to 1).

        An unreadable image is skipped with a warning. For pandas input, the result is a pandas
        frame with the same index; otherwise it is a Polars frame.

        Args:
            images: Arrays, PIL images, image files, directories or `.npz` files.
            model: A model ID from `front_`. Default: the selected model.
        """
        import polars as pl

        from eciton.api.image_frames import convert_table_to_input_type

        names: list[str] = []
        is_readable: list[bool] = []
        batch_results = []
        for batch, probabilities in self._predict_batches(images, model):
            for row, reason in batch.errors_by_row.items():
                warnings.warn(f"Skipped {batch.names[row]}, which {reason}.", DataWarning, 2)
            rows = [row for row in range(len(batch.names)) if row not in batch.errors_by_row]
            names += [batch.names[row].encode(errors="backslashreplace").decode() for row in rows]
            batch_results.append(probabilities[rows])
            is_readable += [row not in batch.errors_by_row for row in range(len(batch.names))]
        if not names:
            raise InputError("None of the images can be read. Pass PNG or JPEG files.")
        probabilities = np.concatenate(batch_results)
        labels = self.classes_[probabilities.argmax(axis=1)].tolist()
        table = {"image": names, "label": labels, "confidence": probabilities.max(axis=1)}
        return convert_table_to_input_type(images, pl.DataFrame(table), is_readable)

    def score(self, images: Any, labels: Any = None) -> float:
        """Return the accuracy, from 0 to 1. An unreadable image is skipped with a warning.

        Args:
            images: Images in any form that `fit` accepts.
            labels: The class of each image, with shape (images,).
        """
        scores = self.evaluate(images, labels)
        for name, reason in scores["skipped"].items():
            warnings.warn(f"Skipped {name}, which {reason}.", DataWarning, 2)
        return float(scores["accuracy"])

    def evaluate(
        self, images: Any, labels: Any = None, *, model: int | None = None
    ) -> dict[str, Any]:
        """Return the scores on new labelled images.

        Args:
            images: Images in any form that `fit` accepts.
            labels: The class of each image, with shape (images,).
            model: A model ID from `front_`. Default: the selected model.
        """
        run = self.run_
        from eciton.classification.evaluation import evaluate_classifier

        source = images if labels is None else (images, labels)
        return evaluate_classifier(run, model, source, self.device).model_dump(mode="json")

    def export(self, format: str, folder: PathArgument, *, model: int | None = None) -> list[Path]:
        """Export a model, and return the paths of the files written.

        Args:
            format: "onnx" or "torch" for a predictor, or "dot" for a diagram of the cells.
            folder: The output directory.
            model: A model ID from `front_`. Default: the selected model.
        """
        from eciton.api.exporting import export_classifier

        return export_classifier(self.run_.get_model(model), format, Path(folder))

    def parse_options(self) -> ImageOptions:
        """Return the constructor's arguments, validated."""
        values = {name: getattr(self, name) for name in ImageOptions.model_fields}
        return ImageOptions.parse_values({k: v for k, v in values.items() if v is not None})

    @property
    def front_(self) -> Any:
        """The Pareto front of the search as a Polars frame: one row per model, smallest first."""
        import polars as pl

        return pl.DataFrame([dict(member) for member in self.run_.summary.front])

    @property
    def classes_(self) -> NDArray[Any]:
        """The class labels, with shape (classes,)."""
        return np.array(self.run_.model.classes)

    @property
    def design_(self) -> Design:
        """The design of the selected model."""
        return self.run_.model.network.spec.design

    @classmethod
    def _from_run(cls, run: ImageRun) -> Self:
        return cls(**dict(ImageOptions(**run.manifest.options)))._attach_run(run)

    @classmethod
    def _from_directory(cls, location: PathArgument) -> Self:
        require_extra("images")
        from eciton.classification.run import ImageRun

        # This machine may lack the device that trained the model.
        return cls._from_run(ImageRun.from_directory(location)).set_params(device="auto")

    @staticmethod
    def _prepare_resumed_run(
        writer: RunWriter, option_values: dict[str, Any], sources: list[Any]
    ) -> PreparedRun[ImageRun]:
        require_extra("images")
        from eciton.classification.fitting import prepare_resumed_image_run

        options = ImageOptions.parse_values(option_values)
        options.resolve_settings()
        return prepare_resumed_image_run(writer, options, sources)

    def _fit_sources(
        self,
        sources: tuple[Any, Any, Any],
        parent: ParentRun | None,
        on_progress: ProgressCallback | None,
        start_time: float | None,
    ) -> Self:
        # The budget includes the import of PyTorch.
        driver = create_driver(start_time, on_progress, self.cluster)
        options = self._validate_options()
        from eciton.classification.fitting import prepare_image_run
        from eciton.convolutional.devices import DeviceContext, resolve_device

        device_context = DeviceContext(resolve_device(options.device))
        if self.workers:
            driver = replace(driver, worker_count=options.workers)
        else:
            worker_count = device_context.get_max_concurrent_candidates(options.workers)
            options = options.model_copy(update={"workers": worker_count})
        # With another seed, the parent's validation images could end up in the test split.
        split_seed = parent.run.manifest.split_seed if parent else options.seed
        prepare_run = partial(prepare_image_run, sources, options, split_seed, self.out, parent)
        return self._attach_run(driver.start_run(prepare_run, self.out))

    def _validate_options(self) -> ImageOptions:
        """Reject a misspelt setting or an existing run directory before the images are read."""
        require_extra("images")
        options = self.parse_options()
        options.resolve_settings()
        if options.design and self.cluster is not None:
            raise InputError("A fixed design trains on this machine. Remove the cluster.")
        if self.out is not None:
            RunDirectory(Path(self.out)).check_path_unused()
        return options

    def _predict_batches(
        self, images: Any, model_id: int | None
    ) -> Iterator[tuple[ImageBatch, Float32Array]]:
        from eciton.convolutional.devices import resolve_device
        from eciton.convolutional.inference import ImagePredictor
        from eciton.images.unlabelled import read_batches

        model = self.run_.get_model(model_id)
        predictor = ImagePredictor(model.get_network_on_device(resolve_device(self.device)))
        for batch in read_batches(images, model.pixel_format):
            yield batch, np.exp(predictor.predict_log_probabilities(batch.pixels))
