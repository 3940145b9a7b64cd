import gc
import signal

import pytest
from hypothesis import settings

# A shell starts background jobs with SIGINT ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def restore_process_state(monkeypatch):
    """Undo the side effects of commands that run in this process.

    With the default SIGPIPE handler, the first lost worker would terminate the process.
    """
    monkeypatch.setattr(gc, "freeze", lambda: None)
    handlers = {signum: signal.getsignal(signum) for signum in (signal.SIGTERM, signal.SIGPIPE)}
    yield
    for signum, handler in handlers.items():
        signal.signal(signum, handler)
