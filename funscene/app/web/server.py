"""Assembles the FastAPI application, its socket and its Uvicorn server."""

import errno
import mimetypes
import socket

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from uvicorn import Config, Server

from funscene.app.web import chat_routes, edit_routes, scene_routes, trace_routes
from funscene.app.web.access_control import AccessControlMiddleware
from funscene.app.web.server_state import ServerState
from funscene.export.page_data import STATIC_DIRECTORY
from funscene.scene.errors import FunsceneError, RequestError


def _handle_exception(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code)
    if isinstance(error, RequestValidationError):
        first_error = error.errors()[0]
        return JSONResponse({"error": f"{first_error['loc'][-1]}: {first_error['msg']}"}, 422)
    return JSONResponse({"error": str(error)}, 400 if isinstance(error, RequestError) else 503)


def create_listening_socket(host: str, port: int) -> socket.socket:
    """Return a TCP socket that listens on `host` and `port`. Port 0 selects a free port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise RequestError(
                f"Port {port} is in use. Choose another with --port, or 0 for any."
            ) from error
        raise RequestError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error


def create_web_server(state: ServerState, host: str, port: int, token: str | None) -> Server:
    """Return a server for `state`. `host`, `port` and `token` configure its access control."""
    # Windows may map .js to text/plain, which browsers reject for ES modules.
    mimetypes.add_type("text/javascript", ".js")
    app = FastAPI(openapi_url=None)  # Also disables /docs, which loads scripts from a CDN.
    app.state.server_state = state
    for routes in (scene_routes, edit_routes, chat_routes, trace_routes):
        app.include_router(routes.router)
    for error_type in (FunsceneError, HTTPException, RequestValidationError):
        app.add_exception_handler(error_type, _handle_exception)
    app.mount("/", StaticFiles(directory=STATIC_DIRECTORY, html=True))
    return Server(
        Config(
            AccessControlMiddleware(app, host, port, token),
            log_level="warning",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
    )
