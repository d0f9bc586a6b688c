"""Errors that a user can fix. Each message states the cause and the next step."""


class FunsceneError(Exception):
    """Base class of every expected failure. The command line prints it without a traceback."""


class CaptureError(FunsceneError):
    """The capture cannot be read, or a build from it would be wrong."""


class FrameError(CaptureError):
    """One frame cannot be read. A build skips and counts a limited fraction of such frames."""


class SceneError(FunsceneError):
    """A scene directory or a graph file cannot be read or written."""


class ModelError(FunsceneError):
    """A model's weights cannot be downloaded or loaded."""


class RequestError(FunsceneError):
    """A question, setting or tool argument is invalid or cannot be served."""


class ProviderError(FunsceneError):
    """A language model's server is unreachable, or rejects a request."""


class BudgetError(FunsceneError):
    """A build has reached its limit of model requests, `max_requests`."""


class PolicyError(FunsceneError):
    """A language model fails to complete its task, so the graph would be incomplete or wrong."""
