"""Compiles the API into the package when it is built.

The package holds the API's descriptor. Generated code would tie it to the protobuf release that built it.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

DESCRIPTOR = "python/pixeltrack/reconstruction.desc"


class CompileApi(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        build_data["artifacts"].append(DESCRIPTOR)
        if (root / "PKG-INFO").exists():  # a source distribution, which has the descriptor but no proto/
            return
        protoc = [sys.executable, "-m", "grpc_tools.protoc", "--proto_path=../proto"]
        subprocess.run(
            [*protoc, f"--descriptor_set_out={DESCRIPTOR}", "pixeltrack/v1/reconstruction.proto"], cwd=root, check=True
        )
