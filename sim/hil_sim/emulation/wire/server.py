"""An instrument that talks in lines, on a loopback socket."""

import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

HOST = "127.0.0.1"

Answer = Callable[[str], str | None]


@contextmanager
def serve_lines(answer: Answer, command_end: str, reply_end: str) -> Iterator[int]:
    """Yield the port on which each line is passed to `answer`, whose reply, if any, goes back."""
    one_at_a_time = threading.Lock()

    class Conversation(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            pending = ""
            with suppress(ConnectionError):
                while data := self.request.recv(4096):
                    if hasattr(socket, "TCP_QUICKACK"):
                        # Else a command without a reply holds up the client's next for 40 ms.
                        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
                    *lines, pending = (pending + data.decode("latin-1")).split(command_end)
                    for line in lines:
                        with one_at_a_time:
                            reply = answer(line)
                        if reply is not None:
                            self.request.sendall((reply + reply_end).encode("latin-1", "replace"))

    with socketserver.ThreadingTCPServer((HOST, 0), Conversation) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
