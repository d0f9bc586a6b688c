"""`funscene demo`."""

import shlex
import shutil
import sys
import time
from pathlib import Path

import funscene
from funscene.app.cli import options
from funscene.app.cli.build_summary import format_build_summary
from funscene.app.cli.terminal import TerminalProgress, print_output
from funscene.app.demo import DEMO_CAPTURE, DEMO_QUESTION


def run_demo(
    output_directory: options.OutputDirectory = Path("demo-scene"),
    models: options.ModelsDirectory = None,
) -> None:
    """Build the bundled kitchen scan, and answer a question about it."""
    from funscene.scene.settings import resolve_models_directory

    start_time = time.monotonic()
    scene = funscene.build(
        DEMO_CAPTURE,
        output_directory,
        progress=TerminalProgress(),
        inherit=False,
        models=resolve_models_directory(models),
    )
    print_output(format_build_summary(scene, time.monotonic() - start_time))
    print_output(f"\n> {DEMO_QUESTION}\n{scene.ask(DEMO_QUESTION).text}\n\nTry next:")
    print_output(f"  {_format_command('ask', output_directory, 'How do I turn on the lamp?')}")
    print_output(f"  {_format_command('plan', output_directory, 'Open the microwave')}")
    print_output(f"  {_format_command('trace', output_directory)}")
    print_output(f"  {_format_command('build', 'YOUR_SCAN', '-o', 'scene')}")
    print_output("\nTo see the room in your browser:")
    print_output(f"  {_format_command('serve', output_directory)}")


def _format_command(*arguments: object) -> str:
    """Return a shell command that works whether or not the virtual environment is activated."""
    program = Path(sys.argv[0]).absolute()
    if program.name != "funscene" or shutil.which("funscene") == str(program):
        program = Path("funscene")
    elif program.is_relative_to(Path.cwd()):
        program = program.relative_to(Path.cwd())
    return shlex.join(map(str, [program, *arguments]))
