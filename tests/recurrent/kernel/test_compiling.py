import numba

from eciton.recurrent.kernel import compiling


def test_compilation_warning_is_logged_once_for_kernel_only(caplog, monkeypatch):
    monkeypatch.setattr(numba.core.registry.CPUDispatcher, "enable_caching", lambda _: None)
    monkeypatch.setattr(compiling._COMPILATION_LISTENER, "has_logged", False)
    assert numba.njit(lambda value: 3 * value)(1) == 3
    assert caplog.messages == []
    double = compiling.jit_entry_point(lambda value: 2 * value)
    assert (double(1), double(1.5)) == (2, 3)
    assert [message.split()[0] for message in caplog.messages] == ["Compiling"]
