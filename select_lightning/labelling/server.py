"""The labelling page's server. It listens on loopback, and gives data only to those who have its token."""

import asyncio
import hashlib
import secrets
from collections.abc import Callable
from importlib.resources import files
from typing import Any

from aiohttp import web

from select_lightning.core.errors import InputError
from select_lightning.io.live_files import LiveFiles
from select_lightning.labelling.api import ROUTES, PageApi

MAX_BODY = 1 << 24
_PAGE = files(__package__) / "page"
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def token_of(live: LiveFiles) -> str:
    """It lasts, so that an open tab outlives a restart. Another run has another, and so has a copy of this one."""
    live.path.mkdir(parents=True, exist_ok=True)
    (path := live.path / "secret").touch(0o600)
    if not path.read_bytes():
        path.write_bytes(secrets.token_bytes(32))
    return hashlib.sha256(path.read_bytes() + bytes(live.run_dir.resolve())).hexdigest()[:40]


def application(token: str, api: Callable[[], PageApi | str]) -> web.Application:
    """Until there is a question to show, `api` gives what the trainer is doing instead."""

    async def page(request: web.Request) -> web.Response:
        name = request.match_info.get("name", "label.html")
        if not (_PAGE / name).is_file():
            raise web.HTTPNotFound
        kind = _TYPES[name.partition(".")[2]]
        return web.Response(body=(_PAGE / name).read_bytes(), content_type=kind, charset="utf-8", headers=_HEADERS)

    async def call(request: web.Request) -> web.Response:
        if not secrets.compare_digest(
            request.headers.get("Authorization", "").encode(errors="replace"), f"token {token}".encode()
        ):
            return _reply({"error": "This tab is not one of this run. Open the address that `label` printed."}, 403)
        if isinstance(ready := api(), str):
            return _reply({"error": ready}, 503)
        try:
            return _reply(await asyncio.to_thread(getattr(ready, request.match_info["name"]), **await request.json()))
        except (InputError, OSError) as error:
            return _reply({"error": str(error)}, 409)
        except (ValueError, TypeError, LookupError, OverflowError):
            return _reply({"error": "That is no question of this run, or no answer to it."}, 400)

    app = web.Application(client_max_size=MAX_BODY)
    app.router.add_get("/", page)
    app.router.add_get(r"/{name:[a-z]+\.(css|js)}", page)
    app.router.add_post(f"/api/{{name:({'|'.join(ROUTES)})}}", call)
    return app


def _reply(content: Any, status: int = 200) -> web.Response:
    if isinstance(content, bytes):
        return web.Response(body=content, headers=_HEADERS)
    return web.json_response(content, status=status, headers=_HEADERS)
