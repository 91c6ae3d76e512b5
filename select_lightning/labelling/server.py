"""The labelling page's server. It listens on loopback, and answers only its own page."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from getpass import getuser
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any

import numpy as np

from select_lightning.core.errors import InputError
from select_lightning.datasets.colours import css_colours
from select_lightning.labelling.scans import ProjectScans
from select_lightning.labels.answers.database import CANNOT_TELL, NO_ANSWER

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
class PageApi:
    """What the page may ask for."""

    scans: ProjectScans

    def start(self) -> dict[str, Any]:
        store = self.scans.store
        return {
            "classes": store.classes,
            "colours": css_colours(self.scans.dataset),
            "first": store.next_open(0) or store.progress()[1],
        }

    def state(self, number: int) -> dict[str, Any]:
        store = self.scans.store
        (still_open, total), request = store.progress(), store.request(number)
        guesses = np.zeros(0, int) if request.guesses is None else request.guesses[request.guesses >= 0]
        return {
            "request": number,
            "round": request.round,
            "scan": request.scan,
            "labels": [None if label == NO_ANSWER else label for label in request.labels.tolist()],
            "guess": int(np.bincount(guesses).argmax()) if len(guesses) else None,
            "next": store.next_open(number),
            "open": still_open,
            "total": total,
        }

    def points(self, number: int) -> dict[str, Any]:
        """In whole millimetres from the voxel's middle."""
        request = self.scans.store.request(number)
        scan = self.scans.read(request.scan)
        places, (around, reach) = scan.places(request.points), scan.surroundings([request.points], self.scans.edge)
        middle = scan.xyz[places].mean(axis=0)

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

    def answer(self, request: int, seen: list[Any], labels: list[Any], classes: list[str], tab: str) -> dict[str, Any]:
        store = self.scans.store
        if classes != store.classes[: len(classes)]:
            raise InputError("The run's classes have changed, so this was not saved. Reload the page.")
        size, allowed = len(store.request(request).points), range(CANNOT_TELL, len(classes))
        if len(labels) != size or not all(
            value is None or (type(value) is int and value in allowed) for value in labels
        ):
            raise ValueError(labels)
        before, after = (
            np.array([NO_ANSWER if value is None else value for value in given]) for given in (seen, labels)
        )
        return {"saved": store.answer(request, before, after, _person(tab)), **self.state(request)}

    def undo(self, tab: str) -> dict[str, Any]:
        return {"requests": self.scans.store.undo(_person(tab))}


def _person(tab: str) -> str:
    return f"{getuser()}, tab {tab:.40}"


class LabellingServer(ThreadingHTTPServer):
    def __init__(self, api: PageApi, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.api = api

    @property
    def address(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/"


class _Handler(BaseHTTPRequestHandler):
    server: LabellingServer
    timeout = 60

    def do_GET(self) -> None:
        api, found = self.server.api, re.fullmatch(r"/(state|points)/(\d{1,9})", self.path)
        if not self._is_from_our_page(may_be_a_link=self.path == "/"):
            self._send(HTTPStatus.FORBIDDEN, {"error": "Only the labelling page may ask."})
        elif self.path in _FILES:
            file, kind = _FILES[self.path]
            self._send(HTTPStatus.OK, file.read_bytes(), kind)
        elif self.path == "/start":
            self._reply(api.start)
        elif found:
            self._reply(lambda: (api.state if found[1] == "state" else api.points)(int(found[2])))
        else:
            self._send(HTTPStatus.NOT_FOUND, {"error": "There is no such page."})

    def do_POST(self) -> None:
        actions: dict[str, Callable[..., Any]] = {"/answer": self.server.api.answer, "/undo": self.server.api.undo}

        def answer() -> Any:
            if not 0 <= (size := int(self.headers["Content-Length"])) <= MAX_BODY:
                raise ValueError(size)
            return actions[self.path](**json.loads(self.rfile.read(size)))

        # Another page could send a form without asking first, but not JSON.
        if self._is_from_our_page() and self.path in actions and self.headers["Content-Type"] == "application/json":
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
