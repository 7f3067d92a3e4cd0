"""An image to each core, and BLAS kept to one thread meanwhile, as its idle threads spin on those cores."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cached_property
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController


def on_every_core(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """For work that releases the GIL. An image to a core wastes less than dividing each image."""
    with ThreadPoolExecutor(os.cpu_count()) as cores:
        return list(cores.map(function, items))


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
