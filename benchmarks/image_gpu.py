"""Performance suite: the thesis's global-search recipe on one GPU, against eager PyTorch."""

import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from harness.arguments import create_parser, parse_arguments
from harness.reference_training import create_reference_step
from harness.results import report_result
from suites.performance import IMAGE_GPU

from eciton.convolutional.chromosome import build_cell_space, decode_design
from eciton.convolutional.design import OPERATIONS
from eciton.convolutional.devices import DeviceContext, resolve_device
from eciton.convolutional.examples import ImageDataset
from eciton.convolutional.problem import ImageProblem
from eciton.convolutional.recipes import THESIS_RECIPES
from eciton.convolutional.training import ImageTrainer
from eciton.discrete.space import ChoiceCandidate
from eciton.discrete.strategies.halving import REDUCTION_FACTOR, compute_rung_sizes
from eciton.search.options import count_available_cores

RECIPE = THESIS_RECIPES["global"]
STEPS_PER_CANDIDATE = RECIPE.count_steps(RECIPE.images)
THESIS_CANDIDATE_COUNT = 1300
# The length of the short training from which a candidate's fixed cost is estimated.
SHORT_STEP_COUNT = 10


def generate_noise_images(count: int) -> ImageDataset:
    pixels = np.random.default_rng(count).integers(256, size=(count, 32, 32, 3), dtype=np.uint8)
    return ImageDataset(pixels, np.arange(count) % 10, 10)


def time_gpu_step(step: Callable[[], object], count: int = 20) -> float:
    """Return the mean seconds of `count` calls of `step`, after a warm-up."""
    for _ in range(5):
        step()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


def time_single_steps(
    candidate: ChoiceCandidate, dataset: ImageDataset, context: DeviceContext
) -> list[float]:
    """Return the seconds of PyTorch's step and of Eciton's, each with exclusive use of the GPU."""
    with context.acquire_stream():
        rng = np.random.default_rng(0)
        trainer = ImageTrainer(decode_design(candidate.choices), dataset, RECIPE, context, rng)
        reference_seconds = time_gpu_step(create_reference_step(trainer))
        return [reference_seconds, time_gpu_step(lambda: trainer.run_step(0.001))]


def time_concurrent_candidates(
    candidates: list[ChoiceCandidate], dataset: ImageDataset, context: DeviceContext, steps: int
) -> float:
    """Return the seconds per candidate when several are set up, trained and scored at once."""
    recipe = RECIPE.with_changes(epochs=steps * RECIPE.batch / RECIPE.images)
    validation = generate_noise_images(10_000)
    problem = ImageProblem(dataset, validation, [recipe], OPERATIONS, np.inf, context, 0)
    start = time.perf_counter()
    with ThreadPoolExecutor(context.get_max_concurrent_candidates(count_available_cores())) as pool:
        outcomes = list(pool.map(problem.evaluate_design, candidates))
    if failures := [outcome.failure for outcome in outcomes if outcome.failure]:
        raise RuntimeError(f"{len(failures)} candidates failed. The first: {failures[0]}")
    return (time.perf_counter() - start) / len(candidates)


def project_search(reference_step: float, concurrent_step: float, fixed_seconds: float) -> dict:
    """Project the rates and hours of a whole search from the seconds per step and per candidate."""
    reference_rate = 3600 / (STEPS_PER_CANDIDATE * reference_step)
    eciton_rate = 3600 / (fixed_seconds + STEPS_PER_CANDIDATE * concurrent_step)
    halving_seconds = sum(
        count * (fixed_seconds + STEPS_PER_CANDIDATE / REDUCTION_FACTOR**depth * concurrent_step)
        for count, depth in zip(
            compute_rung_sizes(THESIS_CANDIDATE_COUNT, 3), (2, 1, 0), strict=True
        )
    )
    return {
        "reference_rate": reference_rate,
        "eciton_rate": eciton_rate,
        "ratio": eciton_rate / reference_rate,
        "reference_hours": THESIS_CANDIDATE_COUNT / reference_rate,
        "eciton_hours": THESIS_CANDIDATE_COUNT / eciton_rate,
        "halving_hours": halving_seconds / 3600,
    }


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("--designs", type=int, default=8)
    parser.add_argument("--steps", type=int, default=200, help="timed, of each candidate's 6,000")
    arguments = parse_arguments(parser)
    # Eciton would use every GPU, and the reference only one.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    context, dataset = DeviceContext(resolve_device("cuda")), generate_noise_images(RECIPE.images)
    candidates = [
        ChoiceCandidate(build_cell_space().sample_point(np.random.default_rng(seed)))
        for seed in range(arguments.designs)
    ]
    step_pairs = [time_single_steps(candidate, dataset, context) for candidate in candidates]
    reference_step, single_step = np.mean(step_pairs, axis=0)
    # The first run is a warm-up.
    _, short_seconds, long_seconds = (
        time_concurrent_candidates(candidates, dataset, context, SHORT_STEP_COUNT + extra_steps)
        for extra_steps in (0, 0, arguments.steps)
    )
    concurrent_step = (long_seconds - short_seconds) / arguments.steps
    fixed_seconds = max(short_seconds - SHORT_STEP_COUNT * concurrent_step, 0)
    row = {
        "reference_step_ms": 1000 * reference_step,
        "single_step_ms": 1000 * single_step,
        "concurrent_step_ms": 1000 * concurrent_step,
        "fixed_seconds": fixed_seconds,
    } | project_search(reference_step, concurrent_step, fixed_seconds)
    rows = {torch.cuda.get_device_name(): row}
    return report_result(IMAGE_GPU, rows, arguments.save, CUDA=torch.version.cuda)


if __name__ == "__main__":
    sys.exit(main())
