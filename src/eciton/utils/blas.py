"""Limits BLAS to one thread for small matrices, on which more threads gain nothing.

The threads synchronize at every call, so under CPU load they are over ten times slower than one.
"""

from collections.abc import Callable
from functools import wraps

import numpy  # noqa: F401  # the controller only finds libraries that are loaded
from threadpoolctl import ThreadpoolController

_BLAS_CONTROLLER = ThreadpoolController().select(user_api="blas")


def limit_blas_threads[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    @wraps(function)
    def call_with_one_thread(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with _BLAS_CONTROLLER.limit(limits=1):
            return function(*args, **kwargs)

    return call_with_one_thread
