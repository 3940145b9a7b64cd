from threadpoolctl import threadpool_info, threadpool_limits

from eciton.utils.blas import limit_blas_threads


def get_numpy_thread_counts():
    return [pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"]]


def test_limit_blas_threads_restores_count_after_call():
    with threadpool_limits(2, "blas"):
        assert limit_blas_threads(get_numpy_thread_counts)() == [1]
        assert get_numpy_thread_counts() == [2]
