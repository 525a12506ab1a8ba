"""The process that holds one panel's window: `python window.py SCREEN ROWS COLUMNS REFRESH_HZ`.

It has a process to itself so that it serves the window system while the harness computes (Windows fades a
window that does not), is DPI-aware whatever the harness has imported, and cannot take the harness down with
the laser on. Each request on stdin gets one line on stdout: "ok TEXT" or "error TEXT".
"""

import os
import queue
import signal
import struct
import sys
import threading
from typing import Any

HEADER = struct.Struct("<5I")
"""Bytes in a pixel (1 for grey, 4 for 0xFFRRGGBB, or DESCRIBE), then top, left, height and width."""
DESCRIBE = 0
IDLE_S = 0.1

SDL_SETTINGS = {
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
    "SDL_WINDOWS_DPI_AWARENESS": "permonitorv2",
    "SDL_VIDEO_ALLOW_SCREENSAVER": "0",
    "SDL_NO_SIGNAL_HANDLERS": "1",
}
REFRESH_TOLERANCE_HZ = 1.01  # systems may report whole hertz, such as 59 for a screen at 59.94


def find_screen(name: str, rows: int, columns: int, refresh_hz: float) -> Any:
    import screeninfo

    try:
        screens = {(each.name or "").removeprefix("\\\\.\\"): each for each in screeninfo.get_monitors()}
    except screeninfo.ScreenInfoError:
        raise LookupError("this session has no screens: run it from the bench computer's desktop") from None
    screen = screens.pop(name.removeprefix("\\\\.\\"), None)
    if screen is None:
        found = ", ".join(f"{key} ({each.width}x{each.height})" for key, each in screens.items())
        raise LookupError(f"no screen is called {name}; there are: {found}")
    if (screen.height, screen.width) != (rows, columns):
        raise LookupError(
            f"the screen {name} runs at {screen.width}x{screen.height}, but the panel has {columns}x{rows} "
            "pixels: it is the wrong screen, or scaled"
        )
    if screen.refresh_rate and abs(screen.refresh_rate - refresh_hz) > REFRESH_TOLERANCE_HZ:
        raise LookupError(f"the screen {name} runs at {screen.refresh_rate:g} Hz, not {refresh_hz:g}")
    for key, other in screens.items():
        # Two screens that overlap on the desktop show the same pixels.
        if -other.width < other.x - screen.x < columns and -other.height < other.y - screen.y < rows:
            raise LookupError(f"the screen {name} mirrors {key}")
    return screen


class PanelWindow:
    """A borderless window that covers one screen, pixel for pixel."""

    def __init__(self, screen: Any) -> None:
        import pygame
        from pygame._sdl2.video import Renderer, Texture

        self._pygame = pygame
        self._place = (screen.x, screen.y), (screen.width, screen.height)
        position, size = self._place
        pygame.display.init()
        if (backend := pygame.display.get_driver()) not in ("x11", "windows", "cocoa"):
            raise LookupError(f"SDL's {backend} backend cannot place a window on a chosen screen")
        self._window = pygame.Window("optics-hil", size, position, borderless=True, always_on_top=True)
        pygame.mouse.set_visible(False)
        self._renderer = Renderer(self._window, vsync=True)
        self._renderer.draw_color = (0, 0, 0, 255)
        self._make_texture = lambda size: Texture(self._renderer, size, streaming=True)
        self._texture: Any = None
        self._greys = [(level, level, level) for level in range(256)]
        self._area: Any = None
        self._draw()
        self.check()

    def show(self, pixel_bytes: int, top: int, left: int, height: int, width: int, data: bytes) -> None:
        self.serve_events()
        picture = self._pygame.image.frombuffer(data, (width, height), "P" if pixel_bytes == 1 else "BGRA")
        if pixel_bytes == 1:
            picture.set_palette(self._greys)
        if self._area is None or self._area.size != (width, height):
            self._texture = self._make_texture((width, height))
        self._area = self._pygame.Rect(left, top, width, height)
        self._texture.update(picture)
        self._draw()

    def serve_events(self) -> None:
        if self._pygame.WINDOWEXPOSED in {event.type for event in self._pygame.event.get()}:
            self._draw()

    def check(self) -> None:
        """Refuse to go on once the system has moved or resized the window, as on unplugging a screen."""
        place = tuple(self._window.position), tuple(self._renderer.get_viewport().size)
        if place != self._place:
            raise LookupError(f"its window was moved or scaled: it is {place[1]} at {place[0]}")

    def _draw(self) -> None:
        self._renderer.clear()
        if self._area is not None:
            self._texture.draw(dstrect=self._area)
        self._renderer.present()


def read_requests(requests: queue.SimpleQueue) -> None:
    stream = sys.stdin.buffer
    while len(header := stream.read(HEADER.size)) == HEADER.size:
        pixel_bytes, _, _, height, width = fields = HEADER.unpack(header)
        requests.put((*fields, stream.read(pixel_bytes * height * width)))
    os._exit(0)  # the harness has gone


def reply(status: str, text: object = "") -> None:
    sys.stdout.buffer.write(" ".join([status, *str(text).split()]).encode("utf-8") + b"\n")
    sys.stdout.buffer.flush()


def serve(name: str, rows: int, columns: int, refresh_hz: float) -> None:
    panel = PanelWindow(find_screen(name, rows, columns, refresh_hz))
    requests: queue.SimpleQueue = queue.SimpleQueue()
    threading.Thread(target=read_requests, args=(requests,), daemon=True).start()
    reply("ok")
    while True:
        try:
            request = requests.get(timeout=IDLE_S)
        except queue.Empty:
            panel.serve_events()
            continue
        if request[0] == DESCRIBE:
            screen = find_screen(name, rows, columns, refresh_hz)
            reply("ok", f"screen {name}, {columns}x{rows} at ({screen.x}, {screen.y}) {screen.model or ''}")
        else:
            panel.show(*request)
            panel.check()
            reply("ok")


if __name__ == "__main__":
    # Ctrl-C reaches every process of a console. The harness closes this one, after darkening the bench.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.update(SDL_SETTINGS)
    try:
        serve(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]))
    except Exception as error:
        reply("error", error)
        os._exit(1)  # a normal exit would wait on the thread that holds stdin
