"""Give each connection to a listening socket a thread of its own, up to a limit."""

import socket
import threading
import time
from collections.abc import Callable

from arcfilter.frontends.log import log

Handler = Callable[[socket.socket], None]
_PAUSE_SECONDS = 0.5


class Acceptor:
    """`limit` is asked anew for each connection. `refuse` must not block."""

    def __init__(
        self,
        listener: socket.socket,
        answer: Handler,
        limit: Callable[[], int],
        refuse: Handler | None = None,
    ) -> None:
        self._listener = listener
        self._answer = answer
        self._limit = limit
        self._refuse = refuse
        self._open: set[socket.socket] = set()

    def start(self) -> None:
        threading.Thread(target=self._accept_for_ever, daemon=True).start()

    def _accept_for_ever(self) -> None:
        while True:
            try:
                self._admit(self._listener.accept()[0])
            except (OSError, RuntimeError) as error:  # out of descriptors, or of threads
                log(f"error: cannot take a connection: {error}; raise the service's limits")
                time.sleep(_PAUSE_SECONDS)

    def _admit(self, connection: socket.socket) -> None:
        if len(self._open) >= self._limit():
            with connection:
                if self._refuse:
                    self._refuse(connection)
            return
        self._open.add(connection)
        try:
            threading.Thread(target=self._serve, args=[connection], daemon=True).start()
        except RuntimeError:
            self._close(connection)
            raise

    def _serve(self, connection: socket.socket) -> None:
        try:
            self._answer(connection)
        finally:
            self._close(connection)

    def _close(self, connection: socket.socket) -> None:
        self._open.discard(connection)
        connection.close()
