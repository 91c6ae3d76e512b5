"""The labelling page's server. It listens on loopback, and answers only its own page."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any

import numpy as np

from select_lightning.answers.store import CANNOT_TELL
from select_lightning.core.errors import InputError
from select_lightning.datasets.colours import css_colours
from select_lightning.labelling.scans import AskedScans

MAX_BODY = 1 << 24
_FILES = {
    "/": (files(__package__) / "page" / "label.html", "text/html"),
    "/label.css": (files(__package__) / "page" / "label.css", "text/css"),
    "/label.js": (files(__package__) / "page" / "label.js", "text/javascript"),
    "/views.js": (files(__package__) / "page" / "views.js", "text/javascript"),
    "/plotly.js": (files("plotly") / "package_data" / "plotly.min.js", "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; script-src 'self' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Desk:
    """What the page may ask for."""

    scans: AskedScans

    def start(self) -> dict[str, Any]:
        store = self.scans.store
        return {
            "classes": store.classes,
            "colours": css_colours(self.scans.dataset),
            "first": store.next_open(0) or store.progress()[1],
        }

    def state(self, request: int) -> dict[str, Any]:
        store = self.scans.store
        (still_open, total), rows = store.progress(), store.rows(request)
        guesses = [row.guess for row in rows if row.guess is not None]
        return {
            "request": request,
            "round": rows[0].round,
            "scan": rows[0].scan,
            "labels": [row.label for row in rows],
            "guess": max(sorted(set(guesses)), key=guesses.count, default=None),
            "next": store.next_open(request),
            "open": still_open,
            "total": total,
        }

    def points(self, request: int) -> dict[str, Any]:
        """In whole millimetres from the voxel's middle."""
        rows = self.scans.store.rows(request)
        scan = self.scans.read(rows[0].scan)
        places = scan.places([row.point for row in rows])
        (around, reach), middle = scan.surroundings(places, self.scans.edge), scan.xyz[places].mean(axis=0)

        def whole(values: Any, factor: float) -> Any:
            return np.rint(factor * values).astype(int).T.tolist()

        return {
            "voxel": whole(scan.xyz[places] - middle, 1000),
            "around": whole(scan.xyz[around] - middle, 1000),
            "intensity": None if scan.intensity is None else whole(scan.intensity[around], 255),
            "rgb": None if scan.colour is None else whole(scan.colour[around].T, 255),
            "origin": whole(-middle, 1000),
            "reach": 1000 * reach,
            "edge": 1000 * self.scans.edge,
        }

    def answer(self, request: int, seen: list[Any], labels: list[Any]) -> dict[str, Any]:
        store = self.scans.store
        allowed = range(CANNOT_TELL, len(store.classes))
        if len(labels) != len(store.rows(request)) or not all(
            own is None or (type(own) is int and own in allowed) for own in labels
        ):
            raise ValueError(labels)
        return {"saved": store.answer(request, seen, labels), **self.state(request)}


class LabellingServer(ThreadingHTTPServer):
    def __init__(self, desk: Desk, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.desk = desk

    @property
    def address(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/"


class _Handler(BaseHTTPRequestHandler):
    server: LabellingServer
    timeout = 60

    def do_GET(self) -> None:
        desk, found = self.server.desk, re.fullmatch(r"/(state|points)/(\d{1,9})", self.path)
        if not self._is_from_our_page(may_be_a_link=self.path == "/"):
            self._send(HTTPStatus.FORBIDDEN, {"error": "Only the labelling page may ask."})
        elif self.path in _FILES:
            file, kind = _FILES[self.path]
            self._send(HTTPStatus.OK, file.read_bytes(), kind)
        elif self.path == "/start":
            self._reply(desk.start)
        elif found:
            self._reply(lambda: (desk.state if found[1] == "state" else desk.points)(int(found[2])))
        else:
            self._send(HTTPStatus.NOT_FOUND, {"error": "There is no such page."})

    def do_POST(self) -> None:
        def answer() -> dict[str, Any]:
            if not 0 <= (size := int(self.headers["Content-Length"])) <= MAX_BODY:
                raise ValueError(size)
            return self.server.desk.answer(**json.loads(self.rfile.read(size)))

        # Another page could send a form without asking first, but not JSON.
        if self._is_from_our_page() and self.path == "/answer" and self.headers["Content-Type"] == "application/json":
            self._reply(answer)
        else:
            self._send(HTTPStatus.FORBIDDEN, {"error": "Only the labelling page may answer."})

    def log_message(self, format: str, *args: Any) -> None:
        """The terminal stays quiet."""

    def _is_from_our_page(self, may_be_a_link: bool = False) -> bool:
        """Any other host name could be one that a site has pointed at this machine. A tunnel may change the port."""
        host = self.headers.get("Host", "")
        return (
            re.fullmatch(r"(127\.0\.0\.1|localhost)(:\d+)?", host) is not None
            and self.headers.get("Origin") in (None, f"http://{host}")
            and (may_be_a_link or self.headers.get("Sec-Fetch-Site") in (None, "same-origin", "none"))
        )

    def _reply(self, work: Any) -> None:
        try:
            status, content = HTTPStatus.OK, work()
        except (InputError, OSError) as error:
            status, content = HTTPStatus.CONFLICT, {"error": str(error)}
        except (ValueError, TypeError, IndexError, OverflowError):
            status, content = HTTPStatus.BAD_REQUEST, {"error": "That is no request of this run, or no answer to it."}
        self._send(status, content)

    def _send(self, status: HTTPStatus, content: Any, kind: str = "application/json") -> None:
        body = content if isinstance(content, bytes) else json.dumps(content, separators=(",", ":")).encode()
        self.send_response(status)
        for name, value in {**_HEADERS, "Content-Type": f"{kind}; charset=utf-8", "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        with suppress(ConnectionError):  # the tab was closed
            self.end_headers()
            self.wfile.write(body)
