"""The real command line with the color detector, for tests that need a separate process.

KILL_AT holds the name of a function that `funscene.agent.build.graph` imports, then keywords. The
process kills itself after the first call to that function whose arguments contain every keyword.
"""

import os
import signal

from funscene.agent.build import graph as build_graph
from funscene.agent.build import session
from funscene.app.cli.main import main
from tests.support import raycast_room as room


def install_kill_hook(function_name, keywords):
    """Wrap `function_name`, whose first parameter is the workspace, to send SIGKILL."""
    original_function = getattr(build_graph, function_name)

    def call_then_kill(workspace, *arguments):
        result = original_function(workspace, *arguments)
        if all(keyword in repr(arguments) for keyword in keywords):
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(build_graph, function_name, call_then_kill)


if __name__ == "__main__":
    session.create_perception_models = lambda _: room.wrap_detector(room.ColorDetector())
    if "KILL_AT" in os.environ:
        function_name, *keywords = os.environ["KILL_AT"].split()
        install_kill_hook(function_name, keywords)
    main()
