"""`hf-lazydata run`."""

import os
import shutil
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hf_lazydata.errors import NotFoundError
from hf_lazydata.hf.plugin import TRUST

STARTUP = str(Path(__file__).with_name("startup"))


def run(
    command: Annotated[list[str], Argument(help="A program or a Python script, and its arguments.")],
    trust_remote_code: Annotated[bool, Option("--trust-remote-code", help="Let any dataset script run.")] = False,
) -> None:
    """Run COMMAND with the plugin on, also in the Python processes that it starts.

    Example: hf-lazydata run --trust-remote-code lm_eval --model hf --tasks my_task
    """
    paths = dict.fromkeys([STARTUP, *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))])
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), **({TRUST: "1"} if trust_remote_code else {})}
    if command[0].endswith(".py") and os.path.isfile(command[0]):
        command = [sys.executable, *command]
    # Tools that are installed beside us come last, for an environment that is not activated.
    search = os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)])
    if (program := shutil.which(command[0], path=search)) is None:
        raise NotFoundError(f"There is no program {command[0]!r}. Install it in this environment, or give its path.")
    os.execve(program, [program, *command[1:]], environment)
