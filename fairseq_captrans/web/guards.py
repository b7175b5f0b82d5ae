"""Who may ask, and how much: the checks that stand before every route of any of our servers."""

from __future__ import annotations

import asyncio
import ipaddress
import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fairseq_captrans.web.refusals import refusal

MEGABYTE = 1_000_000
SECONDS_OF_SILENCE = 30  # within a body. A stalled upload would hold its place in the queue, and put off a stop

_BROWSER_RULES = {
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    """By its spelling alone: whoever owns a name can make it resolve to loopback."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guards:
    """ASGI middleware. Without a `token`, only requests addressed to loopback pass.

    `public` paths need no token; a folder such as "/assets/" stands for all below it.
    """

    def __init__(self, app: ASGIApp, *, token: str | None, max_megabytes: int, public: tuple[str, ...] = ()) -> None:
        self._app, self._token, self._max_megabytes, self._public = app, token, max_megabytes, public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_rules(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_BROWSER_RULES)
            await send(message)

        headers = Headers(scope=scope)
        try:
            _check_site(scope["method"], headers)
            if self._token is None:
                _check_host(headers)
            elif not self._is_public(scope["path"]):
                _check_token(headers, self._token)
            self._check_size(int(headers.get("content-length", 0)))
        except HTTPException as error:
            answer = refusal(scope["path"], error.status_code, error.detail, error.headers)
            return await answer(scope, receive, send_with_rules)
        return await self._app(scope, self._limited(receive), send_with_rules)

    def _is_public(self, path: str) -> bool:
        return any(path == known or (known[1:].endswith("/") and path.startswith(known)) for known in self._public)

    def _check_size(self, size: int) -> None:
        if size > self._max_megabytes * MEGABYTE:
            raise HTTPException(413, f"The request is over the limit of {self._max_megabytes} MB. Send a smaller one.")

    def _limited(self, receive: Receive) -> Receive:
        """A body that is sent in chunks does not state its length."""
        size, more_to_come = 0, True

        async def limited() -> Message:
            nonlocal size, more_to_come
            try:
                async with asyncio.timeout(SECONDS_OF_SILENCE if more_to_come else None):
                    message = await receive()
            except TimeoutError:
                problem = f"The request's body stalled for {SECONDS_OF_SILENCE} seconds. Send it again."
                raise HTTPException(408, problem, {"Connection": "close"}) from None
            size, more_to_come = size + len(message.get("body", b"")), message.get("more_body", False)
            self._check_size(size)
            return message

        return limited


def _check_site(method: str, headers: Headers) -> None:
    """Browsers say whose page makes a request. Other programs send neither header."""
    host = headers.get("host", "")
    other_origin = headers.get("origin") not in (None, f"http://{host}", f"https://{host}")
    other_site = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    follows_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
    if other_origin or (other_site and not follows_link):
        raise HTTPException(403, "Pages of other sites may not use this server.")


def _check_host(headers: Headers) -> None:
    """A site that points its own name at loopback would pass for this server's origin."""
    if not is_loopback(re.sub(r":\d+$", "", headers.get("host", "")).strip("[]")):
        remedy = "Address it as localhost, or start it with a token in CAPTRANS_TOKEN."
        raise HTTPException(403, f"Without a token, this server answers only to loopback names. {remedy}")


def _check_token(headers: Headers, token: str) -> None:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secrets.compare_digest(given.strip().encode(), token.encode()):
        problem = "The token is missing or wrong. Send it as the API key, or as `Authorization: Bearer TOKEN`."
        raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})
