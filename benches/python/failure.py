"""A measurement with a dead thread would still yield a figure, and a wrong one."""

import os
import threading
import traceback


def exit_when_a_thread_fails() -> None:
    threading.excepthook = fail


def fail(hook: threading.ExceptHookArgs) -> None:
    traceback.print_exception(hook.exc_value)
    os._exit(1)
