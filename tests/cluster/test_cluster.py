import signal
import time

import numpy as np
import psutil
import pytest

import eciton
from eciton import ClusterError, Forecaster, ImageClassifier, InputError
from eciton.search.cluster.executor import DaskExecutor
from eciton.search.loop import Search
from eciton.search.options import SearchOptions
from tests.cluster.conftest import ClusterFixture
from tests.cluster.faults import CrashingProblem, count_fake_gpu_slots
from tests.plant import make_plant_frame
from tests.resuming import compute_forecasts, get_untimed_journal, make_interrupter
from tests.search.test_loop import ScriptedStrategy
from tests.shapes import make_stripe_images

pytestmark = pytest.mark.slow

DATA = make_plant_frame(300)
OPTIONS = {"target": "heat", "epochs": 20, "evaluations": 60, "settings": {"plain": False}}


def assert_evaluations_counted_once(forecaster, evaluations):
    entries = forecaster.run_.journal
    counts = [entry.evaluations or entry.duplicate_of is None for entry in entries]
    assert sum(counts) == forecaster.summary_["evaluations"] == evaluations
    assert all(np.diff([entry.number for entry in entries]) >= counts[:-1])
    assert (forecaster.summary_["failures"], forecaster.summary_["interrupted"]) == (0, False)


def get_listening_addresses(processes):
    sockets = [item for process in processes for item in process.net_connections()]
    return {item.laddr.ip for item in sockets if item.status == psutil.CONN_LISTEN}


def test_worker_join_and_death_leave_result_unchanged(cluster):
    def on_progress(state):
        if state.evaluations >= 10 and len(cluster.workers) == 1:
            cluster.ensure_workers(2)
        if state.evaluations >= 25:
            cluster.workers[0].kill()  # the worker that first received the data

    cluster.ensure_workers(1)
    forecaster = Forecaster(**OPTIONS, workers=2, cluster=cluster.address).fit(
        DATA, watch=on_progress
    )
    assert cluster.workers[0].wait() < 0
    assert_evaluations_counted_once(forecaster, 60)
    assert len(forecaster.run_.journal) < 30
    expected = Forecaster(**OPTIONS, workers=2, cluster=cluster.client).fit(DATA)
    assert compute_forecasts(forecaster).equals(compute_forecasts(expected))
    assert forecaster.run_.summary.model_origin.startswith(("team", "network"))
    assert "eciton" not in str(cluster.client.run(lambda dask_worker: list(dask_worker.plugins)))


@pytest.mark.parametrize("strategy", ["auto", "neat", "examm", "colonies"])
def test_resume_on_cluster_matches_uninterrupted_run(cluster, tmp_path, strategy):
    cluster.ensure_workers(1)
    options = OPTIONS | {"strategy": strategy, "workers": 2, "cluster": cluster.client}
    Forecaster(**options, out=tmp_path).fit(DATA, watch=make_interrupter(7))
    resumed = eciton.resume(tmp_path, DATA, cluster=cluster.client)
    expected = Forecaster(**options).fit(DATA)
    assert get_untimed_journal(resumed) == get_untimed_journal(expected)
    assert compute_forecasts(resumed).equals(compute_forecasts(expected))


def test_run_resumes_between_local_machine_and_cluster(cluster, tmp_path):
    cluster.ensure_workers(1)
    Forecaster(**OPTIONS, workers=2, out=tmp_path).fit(DATA, watch=make_interrupter(9))
    assert_evaluations_counted_once(eciton.resume(tmp_path, DATA, cluster=cluster.client), 60)
    timed_count = eciton.resume(tmp_path, DATA, budget=2, cluster=cluster.client).summary_[
        "evaluations"
    ]
    assert timed_count > 60
    assert_evaluations_counted_once(
        eciton.resume(tmp_path, DATA, evaluations=7, cluster=cluster.client), timed_count + 7
    )
    assert_evaluations_counted_once(eciton.resume(tmp_path, DATA, evaluations=5), timed_count + 12)


def test_image_search_on_cluster_matches_local_search(cluster):
    cluster.ensure_workers(1)
    settings = {"nodes": 1, "filters": 2, "final_filters": 2, "final_epochs": 0.5, "batch": 16}
    options = {"evaluations": 4, "epochs": 1, "workers": 2, "settings": settings}
    remote = get_untimed_journal(
        ImageClassifier(**options, cluster=cluster.client).fit(*make_stripe_images())
    )
    local = get_untimed_journal(ImageClassifier(**options).fit(*make_stripe_images()))
    assert [entry.choices for entry in remote] == [entry.choices for entry in local]
    local_scores = [entry.score for entry in local]
    assert [entry.score for entry in remote] == pytest.approx(local_scores, 1e-3)


def run_search(executor, designs, on_entry=lambda entry: None):
    entries, options = [], SearchOptions(evaluations=len(designs))
    executor.wait_for_worker(lambda: False)
    search = Search(ScriptedStrategy(designs), CrashingProblem(), options, executor=executor)
    search.run_search(lambda entry: (entries.append(entry), on_entry(entry)), time.monotonic())
    return entries


def test_gpu_workers_get_all_tasks_while_available(cluster):
    cluster.ensure_workers(1)
    gpu_worker = cluster.add_worker(GPU_SLOTS="4")
    cluster.ensure_workers(2)
    executor = DaskExecutor(cluster.client, "test", CrashingProblem, 3, count_fake_gpu_slots)
    entries = run_search(
        executor, range(3, 40), lambda entry: entry.number == 15 and gpu_worker.kill()
    )
    assert {entry.size for entry in entries[:16]} == {gpu_worker.pid} != {entries[-1].size}
    assert [entry.score for entry in entries] == list(range(3, 40))


def test_worker_with_failed_setup_is_skipped_or_reported(cluster):
    for worker in cluster.workers:
        worker.kill()
        worker.wait()
    broken_worker = cluster.add_worker(FAIL_SETUP="yes")
    cluster.ensure_workers(1)
    with pytest.raises(ClusterError, match=r"tcp://127\.0\.0\.1:\d+, ImportError: it lacks"):
        run_search(DaskExecutor(cluster.client, "test", CrashingProblem, 2), [3])
    cluster.ensure_workers(2)
    entries = run_search(DaskExecutor(cluster.client, "test", CrashingProblem, 2), range(3, 20))
    broken_worker.kill()
    broken_worker.wait()
    assert [(entry.score, entry.size) for entry in entries] == [
        (score, cluster.workers[-1].pid) for score in range(3, 20)
    ]


def test_crashing_candidate_fails_and_search_continues(cluster):
    cluster.ensure_workers(3)
    entries = run_search(DaskExecutor(cluster.client, "test", CrashingProblem, 1), [1, 2, 3])
    assert [(entry.score, entry.failure) for entry in entries] == [
        (1, None),
        (None, "it killed the workers that took it"),
        (3, None),
    ]


def test_lost_scheduler_raises_cluster_error_and_run_resumes(tmp_path):
    def on_progress(state):
        if state.evaluations >= 15:
            cluster.scheduler.kill()

    cluster = ClusterFixture(tmp_path)
    try:
        cluster.add_worker()
        cluster.client.close()
        forecaster = Forecaster(**OPTIONS, cluster=cluster.address, out=tmp_path / "run")
        with pytest.raises(ClusterError, match=r"scheduler was lost.*eciton resume"):
            forecaster.fit(DATA, watch=on_progress)
    finally:
        cluster.close()
    assert 15 <= forecaster.summary_["evaluations"] < 60
    resumed = eciton.resume(tmp_path / "run", DATA)
    assert get_untimed_journal(resumed)[:3] == get_untimed_journal(forecaster)[:3]
    assert_evaluations_counted_once(resumed, 60)


def test_local_cluster_uses_loopback_only_and_shuts_down(cluster, capfd):
    def on_progress(state):
        if state.best and not addresses:
            children.extend(set(test_process.children(recursive=True)) - before)
            addresses.update(
                get_listening_addresses(
                    [test_process, *children, psutil.Process(cluster.scheduler.pid)]
                )
            )
            for process in children:
                process.send_signal(signal.SIGINT)  # as a terminal would

    test_process, addresses, children = psutil.Process(), set(), []
    before = set(test_process.children(recursive=True))
    forecaster = Forecaster(**OPTIONS, workers=1, cluster="local").fit(DATA, watch=on_progress)
    assert_evaluations_counted_once(forecaster, 60)
    assert addresses == {"127.0.0.1"}
    assert children
    assert "Traceback" not in capfd.readouterr().err
    assert not get_listening_addresses(
        [test_process, *(child for child in children if child.is_running())]
    )


@pytest.mark.parametrize(
    ("address", "error_type"), [("nonsense://", ClusterError), (5, InputError)]
)
def test_invalid_cluster_is_rejected_before_writing(tmp_path, address, error_type):
    with pytest.raises(error_type, match="Pass "):
        Forecaster(**OPTIONS, cluster=address, out=tmp_path / "run").fit(DATA)
    assert not (tmp_path / "run").exists()
