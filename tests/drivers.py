"""Drive any strategy through ask and tell, with a fake evaluator and no search loop."""

import json
import os
import re
import subprocess
import sys
from collections import deque
from copy import copy

import numpy as np


def parse_variant(variant):
    """Return the name and settings in "name:key=value,key=value". A value may contain commas."""
    name, _, pairs = variant.partition(":")
    return name, dict(re.findall(r"(\w+)=(.*?)(?=,+\w+=|,*$)", pairs))


def call_in_subprocess(function):
    """Call a test module's `function` in a new process, and return its result through JSON."""
    code = f"from {function.__module__} import {function.__name__} as f; print(json.dumps(f()))"
    environment = os.environ | {"PYTHONHASHSEED": "123", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", f"import json; {code}"]
    return json.loads(subprocess.check_output(command, env=environment))


class Driver:
    def __init__(self, strategy, evaluator, max_pending=3, may_end=False):
        """`evaluator` maps a design to its outcome. `may_end` lets the strategy stop proposing."""
        self.strategy, self.evaluator = strategy, evaluator
        self.max_pending, self.may_end = max_pending, may_end
        self.asked_count, self.pending = 0, deque()

    def propose_designs(self, count):
        """Return `count` new designs, or fewer if the strategy ends. Some may remain pending."""
        designs = []
        while len(designs) < count:
            design = None
            if len(self.pending) < self.max_pending:
                rng = np.random.default_rng(self.asked_count)
                design = self.strategy.ask(self.asked_count, rng)
            if design is not None:
                self.pending.append((self.asked_count, design))
                self.asked_count += 1
                designs.append(design)
            elif self.pending:
                self.tell_oldest()
            else:
                assert self.may_end, "the strategy proposes nothing, with no candidate pending"
                break
        return designs

    def tell_oldest(self):
        candidate_id, design = self.pending.popleft()
        rng = np.random.default_rng([candidate_id, 1])
        self.strategy.tell(candidate_id, self.evaluator(design), rng)

    def evaluate_designs(self, count):
        """Propose `count` designs, and tell the outcomes of all pending candidates."""
        designs = self.propose_designs(count)
        while self.pending:
            self.tell_oldest()
        return designs

    def copy_with_strategy(self, strategy):
        """Return a copy of this driver for `strategy`, which loads the current strategy's state."""
        driver = copy(self)
        driver.strategy, driver.pending = strategy, copy(self.pending)
        strategy.load_state(self.strategy.save_state())
        return driver
