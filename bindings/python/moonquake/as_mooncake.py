"""Makes `import mooncake.engine` give Moonquake's, for programs that hard-code that name.

    python -m moonquake.as_mooncake COMMAND [ARGUMENT...]    runs the command so
    python -m moonquake.as_mooncake --path                   prints the folder for PYTHONPATH
"""

import argparse
import os
import signal
import sys
from pathlib import Path

__all__ = ["install"]

_FOLDER = str(Path(__file__).absolute().with_name("_alias"))


def install() -> None:
    """Takes effect in this process, and through PYTHONPATH in those that it starts afterwards.

    Raises RuntimeError if the real Mooncake has been imported already.
    """
    imported = sys.modules.get("mooncake")
    if imported is not None and str(Path(_FOLDER, "mooncake")) not in imported.__path__:
        raise RuntimeError("mooncake has been imported already; call install() before that")
    sys.path[:] = [_FOLDER, *(entry for entry in sys.path if entry != _FOLDER)]
    inherited = os.environ.get("PYTHONPATH")
    others = (
        [entry for entry in inherited.split(os.pathsep) if entry != _FOLDER] if inherited else []
    )
    os.environ["PYTHONPATH"] = os.pathsep.join([_FOLDER, *others])


def _main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m moonquake.as_mooncake",
        description="Run a command in which `import mooncake.engine` gives Moonquake's.",
    )
    parser.add_argument("--path", action="store_true", help="print the folder for PYTHONPATH")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="a program and its arguments")
    arguments = parser.parse_args()
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if arguments.path == bool(command):
        parser.error("give either a command or --path")
    if arguments.path:
        print(_FOLDER)
        return
    install()
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        parser.exit(127, f"cannot run {command[0]}: {error.strerror}\n")


if __name__ == "__main__":
    _main()
