"""Serves the viewer to this computer alone, on the thread that owns the devices."""

import json
import secrets
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from hil.cli.viewer.live import LiveView
from hil_devices.errors import BenchError, DeviceError, InputError


class ViewServer(HTTPServer):
    timeout = 0.2

    def __init__(self, view: LiveView, port: int = 0) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(f"cannot listen on port {port}: {error.strerror}") from None
        self.view = view
        # The secret in the address keeps other pages in the browser away from the bench.
        self.page = f"/{secrets.token_urlsafe(12)}/"
        self.url = f"http://127.0.0.1:{self.server_port}{self.page}"

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A bench's fault ends the session, dark. A browser that went away does not."""
        self.shutdown_request(request)
        try:
            raise
        except ConnectionError:
            pass


class _Handler(BaseHTTPRequestHandler):
    server: ViewServer
    timeout = 1  # browsers open spare connections and leave them idle

    def do_GET(self) -> None:
        address = urlsplit(self.path)
        if address.path == self.server.page:
            self._send("text/html", files("hil.cli.viewer").joinpath("page.html").read_bytes())
        elif address.path == f"{self.server.page}frame":
            self._send("application/json", json.dumps(self._frame(dict(parse_qsl(address.query)))).encode())
        else:
            self.send_error(404)

    def _frame(self, controls: dict[str, str]) -> dict[str, Any]:
        view, message = self.server.view, ""
        try:
            if "pattern" in controls:
                view.show(controls["pattern"])
            if (exposure := controls.get("exposure_s")) is not None:
                view.expose(None if exposure == "auto" else float(exposure))
        except DeviceError:
            raise
        except (ValueError, BenchError) as error:  # too little light is usual while aligning
            message = str(error)
        return view.frame() | {"message": message}

    def _send(self, media_type: str, body: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Type", f"{media_type}; charset=utf-8")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Ten requests a second are no news."""
