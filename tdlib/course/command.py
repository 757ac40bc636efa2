"""Running the command line from a notebook."""

import re
import subprocess
import sys
from tempfile import TemporaryFile

from IPython.display import display

from tdlib.errors import InputError
from tdlib.notebook import bar


def tdlib(*arguments: object) -> str:
    """Run the command, and return what it prints. A study shows a bar that counts its runs."""
    command, notes = [sys.executable, "-m", "tdlib", *map(str, arguments)], []
    handle = display(bar("Starting", 0, 1), display_id=True) if arguments[0] == "replicate" else None
    with TemporaryFile("w+") as printed:
        with subprocess.Popen(command, stdout=printed, stderr=subprocess.PIPE, text=True) as process:
            for line in process.stderr or ():
                notes.append(line)
                if handle and (count := re.match(r"\[(\d+)/(\d+)\]", line)):
                    handle.update(bar(f"Run {count[1]} of {count[2]}", int(count[1]), int(count[2])))
        printed.seek(0)
        if process.returncode:
            raise InputError(f"\n{printed.read()}{''.join(notes)}")
        return printed.read()
