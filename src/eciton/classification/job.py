"""The state that the phases of an image run share: images, options, budget and warnings."""

import time

import numpy as np

from eciton.classification.options import ImageOptions
from eciton.convolutional.devices import DeviceContext, resolve_device
from eciton.convolutional.examples import ImageDataset
from eciton.discrete.space import ChoiceCandidate
from eciton.images.labelled import LabelledImages
from eciton.images.storage import get_usable_memory
from eciton.runs.writer import RunWriter
from eciton.search.state import SearchState

FINALIZATION_SECONDS = 1.15  # to store the run, render its report and unload PyTorch


class ImageJob:
    def __init__(self, images: LabelledImages, options: ImageOptions, writer: RunWriter) -> None:
        self.images, self.options, self.run_writer = images, options, writer
        self.resolved_settings, self.warnings = options.resolve_settings(), list(images.warnings)
        self.all_examples = ImageDataset(images.pixels, images.labels, len(images.classes))
        self.training = self.all_examples.slice_rows(images.training_rows)
        self.validation = self.all_examples.slice_rows(images.validation_rows)
        self.test = self.all_examples.slice_rows(images.test_rows)
        # A memory-mapped array, which is a subclass, does not count as resident.
        resident_bytes = images.pixels.nbytes if type(images.pixels) is np.ndarray else 0
        memory_limit_bytes = 0.8 * (get_usable_memory() - resident_bytes)
        self.device_context = DeviceContext(resolve_device(options.device), memory_limit_bytes)
        self.search_state: SearchState[ChoiceCandidate] = writer.search_state

    def get_remaining_seconds(self) -> float | None:
        """Return the budget left before finalization, or None without a time budget."""
        budget, elapsed = self.options.budget_seconds, time.monotonic() - self.run_writer.start_time
        return None if budget is None else budget - elapsed - FINALIZATION_SECONDS
