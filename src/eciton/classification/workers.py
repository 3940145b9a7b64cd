"""Evaluate image candidates, locally or on a cluster worker."""

import copy
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from eciton.classification.options import ImageOptions
from eciton.convolutional.devices import DeviceContext, resolve_device
from eciton.convolutional.examples import ImageDataset
from eciton.convolutional.planning import RecipePlanner, SearchPlan
from eciton.convolutional.problem import ImageProblem
from eciton.convolutional.recipes import TrainingRecipe
from eciton.discrete.space import ChoiceCandidate
from eciton.images.storage import get_usable_memory
from eciton.search.executors import TimedOutcome, evaluate_with_timing


@dataclass(frozen=True)
class ImageEvaluationContext:
    """The data and options needed to evaluate candidates. It holds no test images."""

    training: ImageDataset
    validation: ImageDataset
    options: ImageOptions
    device_context: DeviceContext  # the resources of one candidate

    def create_problem(self, recipes: Sequence[TrainingRecipe]) -> ImageProblem:
        options = self.options
        return ImageProblem(
            self.training,
            self.validation,
            recipes,
            options.resolve_settings().run.operations,
            options.weight_limit,
            self.device_context,
            options.seed,
        )

    def plan_search(self, worker_count: int, seconds: float | None) -> SearchPlan:
        options, (_, settings, overrides, _) = self.options, self.options.resolve_settings()
        planner = RecipePlanner(self.training, self.device_context, overrides, options.weight_limit)
        return planner.plan_search(
            options.recipe, settings, options.strategy, worker_count, options.evaluations, seconds
        )

    def initialize_worker(self, thread_count: int) -> ImageWorker:
        torch.set_num_threads(1)  # one candidate per worker thread
        context = DeviceContext(resolve_device(self.options.device))
        slot_count = context.get_max_concurrent_candidates(thread_count)
        context = replace(context, memory_limit_bytes=0.8 * get_usable_memory() / slot_count)
        return ImageWorker(replace(self, device_context=context), slot_count)


class ImageWorker:
    def __init__(self, context: ImageEvaluationContext, slot_count: int) -> None:
        self.evaluation_context = context
        self.slot_count = slot_count
        self.slot_semaphore = threading.Semaphore(slot_count)
        self.problem = context.create_problem(())

    def request_stop(self) -> None:
        self.problem.request_stop()


def plan_search_on_worker(
    worker_count: int, seconds: float | None, worker: ImageWorker
) -> SearchPlan:
    """Plan on `worker`, because its speed, not the coordinator's, sets the time per candidate."""
    scaled_seconds = seconds and seconds * worker_count / worker.slot_count
    return worker.evaluation_context.plan_search(worker.slot_count, scaled_seconds)


def evaluate_candidate_on_worker(
    recipes: Sequence[TrainingRecipe], worker: ImageWorker, design: ChoiceCandidate
) -> TimedOutcome[ChoiceCandidate]:
    problem = copy.copy(worker.problem)  # shares the original's stop event
    problem.recipes = recipes
    with worker.slot_semaphore:
        return evaluate_with_timing(problem, design)


def count_gpu_slots() -> int:
    context = DeviceContext(resolve_device("auto"))
    return context.get_max_concurrent_candidates(sys.maxsize) if context.is_gpu else 0
