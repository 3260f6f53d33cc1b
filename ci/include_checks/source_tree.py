"""Lists the sources of the working tree."""

import os
import subprocess


def source_files(*patterns: str) -> list[str]:
    """Returns the files that match, whether or not they are committed yet."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"]
    names = subprocess.check_output([*command, *patterns], text=True).split("\0")
    return sorted({name for name in names if os.path.isfile(name)})
