"""Faulty problems and fake resources, which the tests' workers import."""

import os

from eciton.search.strategy import Outcome


class CrashingProblem:
    """Design 2 exits the process. The outcome of any other has the worker's PID as its size."""

    def __init__(self, thread_count=1):
        if "FAIL_SETUP" in os.environ:
            raise ImportError("it lacks PyTorch")

    def get_design_key(self, design):
        return design

    def evaluate_design(self, design):
        if design == 2:
            os._exit(1)
        return Outcome(design, design, size=os.getpid())

    def request_stop(self):
        pass


def count_fake_gpu_slots():
    return int(os.environ.get("GPU_SLOTS", 0))
