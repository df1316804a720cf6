"""Work whose result another thread waits for."""

from collections.abc import Callable
from concurrent.futures import Future


def settle[T](future: Future[T], action: Callable[[], T]) -> None:
    """With the action's result or its error. It is not run if the future was cancelled."""
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(action())
        except Exception as error:
            future.set_exception(error)
