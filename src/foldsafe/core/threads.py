"""Keeping BLAS to one thread where we run an image on each core. Its idle threads spin on those cores."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from threading import Lock

from threadpoolctl import ThreadpoolController


class OneBlasThread:
    """The limit holds for the whole process, so of overlapping holders the last to leave lifts it."""

    def __init__(self) -> None:
        self.lock, self.holders, self.limit = Lock(), 0, ExitStack()

    @cached_property
    def libraries(self) -> ThreadpoolController:
        return ThreadpoolController()  # finding them takes milliseconds

    @contextmanager
    def held(self) -> Iterator[None]:
        with self.lock:
            if not self.holders:
                self.limit.enter_context(self.libraries.limit(limits=1, user_api="blas"))
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if not self.holders:
                    self.limit.close()


one_blas_thread = OneBlasThread().held
