"""`funscene serve` and `funscene mcp`."""

import os
import re
from contextlib import suppress
from pathlib import Path
from secrets import token_urlsafe
from typing import Annotated

import typer

import funscene
from funscene.app.cli import options
from funscene.app.cli.terminal import print_diagnostic, print_output
from funscene.scene.errors import RequestError


def serve_page(
    scene_directory: options.SceneDirectory,
    port: Annotated[int, typer.Option(ge=0, le=65535, description="0 selects a free port.")] = 8765,
    host: Annotated[
        str, typer.Option(description="A non-loopback host requires a token.")
    ] = "127.0.0.1",
    comparison_directories: Annotated[
        list[Path] | None,
        typer.Option(
            "--compare", metavar="SCENE", description="Another build of the capture. Repeatable."
        ),
    ] = None,
    llm_names: Annotated[
        list[str] | None,
        typer.Option(
            "--llm",
            metavar="PROVIDER:MODEL",
            description="A model to offer in the chat. Repeatable.",
        ),
    ] = None,
    base_urls: Annotated[
        list[str] | None,
        typer.Option(
            "--base-url",
            metavar="URL",
            description='One for each --llm; "default" is the provider\'s.',
        ),
    ] = None,
    timeout: options.Timeout = None,
    models: options.ModelsDirectory = None,
    config: options.ConfigFile = None,
) -> None:
    """View the room in a browser: ask questions, make corrections and inspect traces."""
    from funscene.app.web.access_control import is_loopback
    from funscene.app.web.server import create_listening_socket, create_web_server
    from funscene.app.web.server_state import ServerState
    from funscene.memory.scene_directory import GRAPH_FILE, SCENE_MARKER_FILE, read_scene
    from funscene.models.presets import create_providers
    from funscene.scene.settings import resolve_models_directory, resolve_settings

    state = ServerState(
        scene_directory.resolve(),
        resolve_models_directory(models, config),
        comparison_directories=[path.resolve() for path in comparison_directories or []],
    )
    # Load the scenes now, to report an invalid one before the server starts.
    has_graph = (scene_directory / GRAPH_FILE).exists()
    is_in_first_build = (scene_directory / SCENE_MARKER_FILE).exists() and not has_graph
    if not is_in_first_build:
        _ = state.scene
    for directory in state.comparison_directories:
        read_scene(directory)

    endpoints = _pair_models_with_urls(llm_names or [], base_urls or [])
    if config and not endpoints:
        endpoints = [(None, None)]  # Use the model in the configuration file, if any.
    for llm_name, base_url in endpoints:
        settings = resolve_settings(config, llm=llm_name, base_url=base_url, timeout=timeout)
        if settings.llm:
            state.providers[settings.llm] = create_providers(settings)

    token = _resolve_access_token(is_required=not is_loopback(host))
    with create_listening_socket(host, port) as server_socket:
        port = server_socket.getsockname()[1]
        print_output(_format_page_url(host, port, token))
        print_diagnostic("Open that address in a browser. Ctrl-C stops the server.")
        if not is_loopback(host):
            print_diagnostic(
                "Anyone with the token can see and correct the scene. "
                "The connection is not encrypted."
            )
        with suppress(KeyboardInterrupt):
            create_web_server(state, host, port, token).run([server_socket])


def serve_mcp(
    scene_directory: options.SceneDirectory,
    writable: Annotated[
        bool, typer.Option("--writable", description="Let the client edit the scene.")
    ] = False,
    models: options.ModelsDirectory = None,
) -> None:
    """Serve the scene to an MCP client, over standard input and output."""
    from funscene.app.mcp import create_mcp_server

    create_mcp_server(funscene.load(scene_directory, models=models), writable).run()


def _pair_models_with_urls(
    llm_names: list[str], base_urls: list[str]
) -> list[tuple[str | None, str | None]]:
    """Return (model, base URL) pairs, in which None selects the provider's default URL.

    One URL applies to several models only if they share a provider, whose API key is sent to it.
    """
    provider_names = {name.partition(":")[0] for name in llm_names}
    if len(base_urls) == 1 and len(provider_names) == 1:
        base_urls = base_urls * len(llm_names)
    if base_urls and len(base_urls) != len(llm_names):
        raise RequestError(
            'Give one --base-url for each --llm, in order; "default" selects the provider\'s URL.'
        )
    base_urls = base_urls or ["default"] * len(llm_names)
    return [
        (name, None if url == "default" else url)
        for name, url in zip(llm_names, base_urls, strict=True)
    ]


def _resolve_access_token(is_required: bool) -> str | None:
    """Return FUNSCENE_TOKEN if it is set, and otherwise a random token if one `is_required`."""
    token = os.environ.get("FUNSCENE_TOKEN")
    if not token:
        return token_urlsafe(24) if is_required else None
    if not re.fullmatch(r"[\w.~-]{16,200}", token, re.ASCII):
        raise RequestError("FUNSCENE_TOKEN must have 16 to 200 letters, digits or any of . _ ~ -")
    return token


def _format_page_url(host: str, port: int, token: str | None) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)  # A wildcard is not connectable.
    if ":" in host:
        host = f"[{host}]"
    query = f"?token={token}" if token else ""
    return f"http://{host}:{port}/{query}"
