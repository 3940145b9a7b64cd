"""A real scheduler and real workers, each in a separate process on loopback."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from distributed import Client

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


class ClusterFixture:
    def __init__(self, directory):
        self._scheduler_file, self.workers = directory / "scheduler.json", []
        self._directory = directory
        self.scheduler = self._start_process("scheduler", "--port", "0")
        self.client = Client(scheduler_file=str(self._scheduler_file), set_as_default=False)
        self.address = self.client.scheduler.address

    def add_worker(self, **environment):
        options = "--nthreads", "1", "--no-nanny", "--local-directory", self._directory
        self.workers.append(self._start_process("worker", *options, **environment))
        return self.workers[-1]

    def ensure_workers(self, count):
        while sum(worker.poll() is None for worker in self.workers) < count:
            self.add_worker()
        deadline = time.monotonic() + 60
        while len(self.client.nthreads()) != sum(w.poll() is None for w in self.workers):
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def close(self):
        if self.client.status == "running":
            self.client.close()
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()

    def _start_process(self, role, *options, **environment):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *LOOPBACK, *options]
        # One retry: with Dask's default of three, a crashing task would kill four workers.
        environment |= {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1"}
        return subprocess.Popen(
            [*command, "--scheduler-file", self._scheduler_file],
            cwd=Path(__file__).parents[2],
            env=os.environ | environment,
            stderr=subprocess.DEVNULL,
        )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = ClusterFixture(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()
