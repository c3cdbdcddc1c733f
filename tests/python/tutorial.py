"""Follows docs/tutorial.md in the current folder, from where the packages have been installed. It needs no pytest."""

import os
import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs" / "tutorial.md"


def blocks():
    """The page's code, as pairs of its language and its text."""
    return re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)


def follow(folder):
    """Saves each script under the name in its first line, and runs each command. Gives what those print."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    printed = ""
    for language, text in blocks():
        if language == "python":
            (folder / re.match(r"# (\w+\.py)\n", text)[1]).write_text(text)
        elif language == "sh" and "pip install" not in text:
            printed += subprocess.check_output(["bash", "-ec", text], cwd=folder, env=environment, text=True)
    for picture in ("cut.png", "scan.png"):
        assert (folder / picture).read_bytes().startswith(b"\x89PNG")
    return printed


if __name__ == "__main__":
    print(follow(Path.cwd()))
