"""Lets a process clean up when it is told to end."""

import contextlib
import signal
import threading
from collections.abc import Iterator

_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def _exit(number: int, _frame: object) -> None:
    raise SystemExit(128 + number)


@contextlib.contextmanager
def exiting_cleanly() -> Iterator[None]:
    """Within it, SIGTERM and SIGHUP raise SystemExit, unless the program handles them itself."""
    is_main = threading.current_thread() is threading.main_thread()
    taken = [n for n in _ENDINGS if is_main and signal.getsignal(n) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, _exit)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
