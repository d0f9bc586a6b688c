"""Arguments and options that several commands share."""

from collections.abc import Callable
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

type Command = Callable[..., None]

PERCEPTION_PANEL = "Perception"
LLM_PANEL = "Language model"
CAPTURE_PANEL = "Capture overrides (check reports which are needed)"

# Typer inspects these annotations at run time, so they are not `type` aliases.
CapturePath = Annotated[
    Path,
    Argument(metavar="CAPTURE", description="A posed RGB-D scan: its directory, archive or bag."),
]
SceneDirectory = Annotated[Path, Argument(metavar="SCENE", description="A scene directory.")]
OutputDirectory = Annotated[
    Path, Option("--out", "-o", metavar="SCENE", description="The scene directory to write.")
]
JsonFlag = Annotated[bool, Option("--json", description="Print JSON.")]
YesFlag = Annotated[bool, Option("--yes", "-y", description="Do not ask for confirmation.")]
FrameName = Annotated[
    str | None,
    Option(metavar="NAME", description="Give positions in this frame. See: funscene align"),
]
ConfigFile = Annotated[
    Path | None, Option(metavar="FILE", description="A TOML file of these settings.")
]
ModelsDirectory = Annotated[
    Path | None,
    Option(metavar="DIRECTORY", description="Load model weights from here, not from the hub."),
]


def _define_option(
    value_type: Any, metavar: str | None, panel: str, help_text: str, *flags: str
) -> Any:
    """Return the annotation of an optional setting. Without `flags`, Typer derives the flag."""
    option = Option(
        *flags, metavar=metavar, description=help_text, rich_help_panel=panel, show_default=False
    )
    return Annotated[value_type | None, option]


def _define_perception_option(value_type: Any, metavar: str, help_text: str, *flags: str) -> Any:
    return _define_option(value_type, metavar, PERCEPTION_PANEL, help_text, *flags)


def _define_llm_option(value_type: Any, metavar: str, help_text: str) -> Any:
    return _define_option(value_type, metavar, LLM_PANEL, help_text)


def _define_capture_option(
    value_type: Any, metavar: str | None, help_text: str, *flags: str
) -> Any:
    return _define_option(value_type, metavar, CAPTURE_PANEL, help_text, *flags)


Timeout = Annotated[
    float | None,
    Option(metavar="SECONDS", description="The timeout of one request.", rich_help_panel=LLM_PANEL),
]

# Each key is a keyword argument of `resolve_settings`, and each value is its Typer annotation.
PERCEPTION_OPTIONS = {
    "preset": _define_perception_option(str, "local|full|paper", "The default is local."),
    "words": _define_perception_option(
        str, "WORDS", 'More categories to detect, with full: "safe:dial+handle, fan".'
    ),
    "examples": _define_perception_option(
        list[str],
        "NAME:FRAME:BOX",
        'Detect instances like this one: "knob:frame-000030:210,140,240,170". Repeatable.',
        "--example",
    ),
    "weights": _define_perception_option(
        str, "FILE", "An ONNX network from training/, to use as the local detector."
    ),
    "detector": _define_perception_option(
        str, "MODEL", "A zero-shot detector: hub name, directory or .pth file."
    ),
    "segmenter": _define_perception_option(
        str, "MODEL", "A SAM model: hub name, directory, .pth file or none."
    ),
}
LLM_OPTIONS = {
    "llm": _define_llm_option(
        str, "PROVIDER:MODEL", "The model that calls the tools. It is sent images of the room."
    ),
    "base_url": _define_llm_option(str, "URL", "The provider's base URL."),
    "vlm": _define_llm_option(
        str, "PROVIDER:MODEL", "A separate model for images; transformers:NAME runs locally."
    ),
    "vlm_base_url": _define_llm_option(str, "URL", "The base URL for --vlm."),
    "max_requests": _define_llm_option(
        int, "N", "Stop after this many requests; rerun to resume. The default is 200."
    ),
    "timeout": Timeout,
    "without": _define_llm_option(
        str, "STEPS", "The paper's ablations: object-words, sequential, confidence."
    ),
}
CAPTURE_OPTIONS = {
    "invert_poses": _define_capture_option(bool, None, "Invert each pose.", "--invert-poses"),
    "flip_axes": _define_capture_option(
        bool, None, "Convert between OpenGL and OpenCV camera axes.", "--flip-axes"
    ),
    "depth_factor": _define_capture_option(float, "X", "Multiply depth by this."),
    "pose_factor": _define_capture_option(float, "X", "Multiply camera positions by this."),
    "intrinsics": _define_capture_option(str, "FX,FY,CX,CY", "The color camera's, in pixels."),
    "intrinsics_size": _define_capture_option(str, "WxH", "The image size of the intrinsics."),
    "up": _define_capture_option(str, "X,Y,Z", "The up direction, if its estimate is wrong."),
    "color_topic": _define_capture_option(str, "TOPIC", "For a bag with several color topics."),
    "depth_topic": _define_capture_option(str, "TOPIC", "For a bag with several depth topics."),
    "pose_topic": _define_capture_option(str, "TOPIC", "For a bag with several pose topics."),
    "world_frame": _define_capture_option(
        str, "FRAME", "For a bag. The default is map, or else the root of the TF tree."
    ),
}
SETTING_OPTIONS: dict[str, Any] = {
    **PERCEPTION_OPTIONS,
    **LLM_OPTIONS,
    "models": ModelsDirectory,
    "config": ConfigFile,
    **CAPTURE_OPTIONS,
}


def add_setting_options(*names: str) -> Callable[[Command], Command]:
    """Return a decorator that adds the `SETTING_OPTIONS` in `names` to a Typer command.

    The command receives them in its `**settings` parameter. An omitted option is None.
    """

    def extend_signature(command: Command) -> Command:
        command_signature = signature(command)
        parameters = [
            parameter
            for parameter in command_signature.parameters.values()
            if parameter.kind is not Parameter.VAR_KEYWORD
        ]
        parameters += [
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=SETTING_OPTIONS[name])
            for name in names
        ]
        vars(command)["__signature__"] = command_signature.replace(parameters=parameters)
        return command

    return extend_signature
