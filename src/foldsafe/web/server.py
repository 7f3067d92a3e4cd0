"""Uvicorn on 127.0.0.1, in a thread of its own, so that a notebook stays free."""

import errno
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Thread
from typing import Self

import uvicorn

from foldsafe.core.errors import InputError
from foldsafe.model.predict import DECODERS
from foldsafe.web.app import application
from foldsafe.web.uploads import Limits

HOST = "127.0.0.1"
WORKERS = 3  # requests in the model at once: a page sends two batches and a heat map
GRACE_SECONDS = 2  # for requests under way when it is stopped


def listening(port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise InputError(
            f"There is no port {port}.\nGive --port a number up to 65535, or 0 for any free one."
        )
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else "may not be used"
        raise InputError(
            f"Port {port} {cause}.\nGive --port another number, or 0 for any free one."
        ) from error
    # asyncio sets this only on sockets of its own making. Without it, each answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server:
    """A running page, at `url`. It ends with `stop()`, a `with` block, or the program."""

    def __init__(self, model: Path, port: int, limits: Limits) -> None:
        with ExitStack() as stack:
            listener = stack.enter_context(listening(port))
            workers = stack.enter_context(ThreadPoolExecutor(WORKERS))
            # Closed first, which ends a long request at its next batch.
            decoders = stack.enter_context(ThreadPoolExecutor(DECODERS))
            config = uvicorn.Config(
                application(model, limits, workers, decoders),
                interface="asgi3",
                lifespan="off",
                ws="none",
                log_config=None,  # leaves the caller's logging alone; errors still reach standard error
                access_log=False,
                proxy_headers=False,
                timeout_graceful_shutdown=GRACE_SECONDS,
            )
            self.url = f"http://{HOST}:{listener.getsockname()[1]}/"
            self._uvicorn = uvicorn.Server(config)
            self._thread = Thread(target=self._uvicorn.run, args=([listener],), daemon=True)
            self._thread.start()
            while not self._uvicorn.started:
                if not self._thread.is_alive():
                    raise RuntimeError("The web server failed to start.")
                time.sleep(0.01)
            self._resources = stack.pop_all()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def wait(self) -> None:
        """Serve until Ctrl+C, or until another thread calls `stop`."""
        with self, suppress(KeyboardInterrupt):
            while self.running:
                time.sleep(0.2)  # on Windows, Ctrl+C does not interrupt a join

    def stop(self) -> None:
        self._uvicorn.should_exit = True
        self._thread.join()
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"foldsafe {'is serving at' if self.running else 'has stopped serving at'} {self.url}"

    def _repr_html_(self) -> str:
        link = f'<a href="{self.url}" target="_blank">{self.url}</a>. End it with <code>.stop()</code>.'
        return repr(self).replace(self.url, link) if self.running else repr(self)
