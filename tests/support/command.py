"""The command, run in this process."""

import sys
from unittest.mock import patch

import pytest

from hf_lazydata.cli import main


def command(capsys, *arguments):
    """The exit code, and all that was printed."""
    with patch.object(sys, "argv", ["hf-lazydata", *map(str, arguments)]), pytest.raises(SystemExit) as caught:
        main()
    return caught.value.code, "".join(capsys.readouterr())
