"""Checks the host, the origin and the token of every request before it reaches a route."""

import hmac
import re
from urllib.parse import parse_qs, quote

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gatewright.console.rendering import render_error
from gatewright.console.urls import build_url, get_local_path
from gatewright.errors import UsageError

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
_SECURITY_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-store",
}
_HOST_PATTERN = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[^:\[\]]+))(?::\d+)?")
_PUBLIC_ASSET_PATTERN = re.compile(r"/static/[\w-]+\.(?:css|js|svg)")
_TOKEN_PATTERN = re.compile(r"[!-~]{16,}")
_MAX_SIGN_IN_BYTES = 16_384


class SessionSecrets:
    """The console's token, and the secrets derived from it. No derived secret reveals the token."""

    def __init__(self, token: str) -> None:
        if not _TOKEN_PATTERN.fullmatch(token):
            raise UsageError(
                "The console's token must be 16 or more printable ASCII characters with no space, "
                f"got one of {len(token)} characters.",
                code="invalid_console_token",
                hint="Generate one with secrets.token_urlsafe().",
            )
        self.token = token
        self.session_token = self._derive_secret(b"session")
        self.csrf_token = self._derive_secret(b"csrf")
        # All ports of a host share their cookies, so two consoles on one machine need different cookie names.
        self.cookie_name = f"gatewright-{self._derive_secret(b'name')[:8]}"

    def _derive_secret(self, purpose: bytes) -> str:
        return hmac.new(self.token.encode(), purpose, "sha256").hexdigest()


class SecurityMiddleware:
    """Rejects unauthorized requests, handles sign-in, and adds the security headers to every response."""

    def __init__(self, app: ASGIApp, session_secrets: SessionSecrets, allowed_hosts: set[str]) -> None:
        self._app = app
        self._secrets = session_secrets
        self._allowed_hosts = allowed_hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        if scope["type"] == "websocket":
            await send({"type": "websocket.close"})
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        # A run's id may contain a slash, so routes match the percent-encoded path and decode each parameter.
        root_path, raw_path = scope.get("root_path", ""), scope["raw_path"].decode("latin-1")
        scope = {**scope, "path": root_path + raw_path.removeprefix(quote(root_path))}
        handler = await self._intercept_request(Request(scope, receive)) or self._app
        await handler(scope, receive, send_with_headers)

    async def _intercept_request(self, request: Request) -> Response | None:
        """Return the error or sign-in response for `request`, or None if it may reach its route."""
        headers, path = request.headers, get_local_path(request)
        host = headers.get("host", "").lower()
        host_match = _HOST_PATTERN.fullmatch(host)
        if not host_match or (host_match["ipv6"] or host_match["name"]) not in self._allowed_hosts:
            detail = f"The host {host} is not allowed. Allow it with --allow-host, or create_app(hosts=[...])."
            return render_error(request, 421, "host_not_allowed", detail)
        if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            return render_error(request, 403, "origin_not_allowed", "Requests from another origin are refused.")
        is_read_only = request.method in ("GET", "HEAD")
        if is_read_only and _PUBLIC_ASSET_PATTERN.fullmatch(path):
            return None
        if is_read_only and path == "/" and "token" in request.query_params:
            return self._sign_in(request, request.query_params["token"])
        if request.method == "POST" and path == "/":
            return self._sign_in(request, await _read_form_token(request))
        scheme, _, bearer_token = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _is_equal_secret(bearer_token.strip(), self._secrets.token):
            return None
        if not _is_equal_secret(request.cookies.get(self._secrets.cookie_name), self._secrets.session_token):
            detail = "The token is missing or wrong. Send it as Authorization: Bearer TOKEN."
            return render_error(request, 401, "invalid_token", detail)
        if not is_read_only and not _is_equal_secret(headers.get("x-csrf-token"), self._secrets.csrf_token):
            detail = "The request has no valid CSRF token. Reload the page."
            return render_error(request, 403, "invalid_csrf_token", detail)
        return None

    def _sign_in(self, request: Request, token: str) -> Response:
        if not _is_equal_secret(token.strip(), self._secrets.token):
            return render_error(request, 401, "invalid_token", "That is not the token of this console.")
        home_url = build_url(request)
        response = RedirectResponse(home_url, 303)
        response.set_cookie(
            self._secrets.cookie_name,
            self._secrets.session_token,
            path=home_url,
            httponly=True,
            secure=request.scope["scheme"] == "https",
        )
        return response


def _is_equal_secret(candidate: str | None, secret: str) -> bool:
    """Compare in constant time."""
    return hmac.compare_digest((candidate or "").encode(errors="replace"), secret.encode())


async def _read_form_token(request: Request) -> str:
    """Return the `token` field of the sign-in form, which is posted so that no access log or history holds it."""
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_SIGN_IN_BYTES:
            return ""
    return parse_qs(body.decode(errors="replace")).get("token", [""])[0]
