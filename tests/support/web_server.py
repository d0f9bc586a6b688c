"""Runs the web server in a thread."""

from contextlib import contextmanager
from threading import Thread

from funscene.app.web.server import create_listening_socket, create_web_server
from funscene.app.web.server_state import ServerState


@contextmanager
def serve_scene(scene_directory, token=None, **state_fields):
    """Serve `scene_directory` on a free loopback port, and yield the server's origin URL."""
    with create_listening_socket("127.0.0.1", 0) as server_socket:
        port = server_socket.getsockname()[1]
        state = ServerState(scene_directory, **state_fields)
        server = create_web_server(state, "127.0.0.1", port, token)
        thread = Thread(target=server.run, args=[[server_socket]], daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.should_exit = True
            thread.join()
