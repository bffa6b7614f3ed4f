"""Run a submitted script as Python would, with a command's progress lines and exit statuses."""

import os
import runpy
import sys

from stacking.cli.running import as_command

if __name__ == "__main__":
    del sys.argv[0]
    sys.path.insert(0, os.path.dirname(sys.argv[0]))
    with as_command(is_script=True):
        runpy.run_path(sys.argv[0], run_name="__main__")
