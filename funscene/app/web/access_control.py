"""Access control: Host and Origin checks, token authentication and a request size limit."""

import ipaddress
import socket
from secrets import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 32_000
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; "
    "base-uri 'none'; form-action 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def _parse_ip_address(hostname: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(hostname)
    except ValueError:
        return None


def is_loopback(hostname: str) -> bool:
    """Return whether `hostname` is `localhost` or a loopback IP address."""
    address = _parse_ip_address(hostname)
    return address.is_loopback if address else hostname == "localhost"


class AccessControlMiddleware:
    """ASGI middleware that keeps a scan private, and adds `SECURITY_HEADERS` to each response.

    It rejects DNS rebinding, cross-site requests (CSRF) and oversized bodies. `host` and `port`
    are the server's bind address. With a `token`, requests need it as a bearer token or a cookie;
    without one, only loopback host names are accepted.
    """

    def __init__(self, app: ASGIApp, host: str, port: int, token: str | None) -> None:
        machine_name = socket.gethostname().lower()
        self._app = app
        self._token = token
        self._allowed_hostnames = {host.lower(), machine_name, f"{machine_name}.local"}
        self._cookie_name = f"funscene-{port}"  # Browsers share cookies among a host's ports.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
            await send(message)

        response = self._intercept_request(Request(scope)) if scope["type"] == "http" else None
        await (response or self._app)(scope, receive, send_with_headers)

    def _intercept_request(self, request: Request) -> Response | None:
        """Return an error or a login redirect, or None to pass `request` to the application."""
        headers = request.headers
        host = headers.get("host", "").lower()
        if not self._is_allowed_host(host):
            return _create_error_response(403, "The Host header does not name this server.")

        # A link on another site may open the page itself, but nothing else.
        is_page_load = request.method == "GET" and request.scope["path"] == "/"
        origin = headers.get("origin", f"http://{host}").lower()
        is_cross_origin = origin not in (f"http://{host}", f"https://{host}")
        is_cross_site = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if is_cross_origin or (is_cross_site and not is_page_load):
            return _create_error_response(403, "Cross-site requests are not allowed.")

        if self._token:
            if is_page_load and self._is_valid_token(request.query_params.get("token")):
                response = RedirectResponse("/", 303)  # Removes the token from the address bar.
                response.set_cookie(self._cookie_name, self._token, httponly=True, samesite="lax")
                return response
            bearer_token = headers.get("authorization", "").removeprefix("Bearer ")
            cookie_token = request.cookies.get(self._cookie_name)
            if not (self._is_valid_token(bearer_token) or self._is_valid_token(cookie_token)):
                return _create_error_response(
                    401, "Open the URL that funscene serve printed, including its token."
                )
        if "transfer-encoding" in headers:
            return _create_error_response(411, "A request body requires a Content-Length header.")
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return _create_error_response(413, f"The request body exceeds {MAX_BODY_BYTES} bytes.")
        return None

    def _is_allowed_host(self, host: str) -> bool:
        """Reject a foreign name that resolves to this machine, as in DNS rebinding."""
        hostname = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        is_own_name = _parse_ip_address(hostname) or hostname in self._allowed_hostnames
        return is_loopback(hostname) or bool(self._token and is_own_name)

    def _is_valid_token(self, provided_token: str | None) -> bool:
        return compare_digest((provided_token or "").encode(), (self._token or "").encode())


def _create_error_response(status_code: int, message: str) -> Response:
    return JSONResponse({"error": message}, status_code, {"Connection": "close"})
