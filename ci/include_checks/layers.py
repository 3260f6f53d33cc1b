"""Checks that every #include of the working tree follows the layers in these two tables."""

import os
import re
import sys
from pathlib import Path

from source_tree import source_files

# What each top-level folder may include, besides itself.
TOP_LEVEL: dict[str, list[str]] = {
    "engine": [],
    "reports": [],
    "faultproxy": ["engine/include", "engine/util"],
    "bindings": ["engine", "faultproxy"],
    "adapters": ["bindings/c/include"],
    "tests": ["engine", "faultproxy"],
    "harness": ["engine", "faultproxy", "bindings", "reports"],
    "cmake": ["engine", "faultproxy", "bindings"],
    "ci": [],
}

# The folders of engine/, lowest first. Each may include only itself and the rows above it. A
# subfolder that is not listed counts as its parent.
ENGINE_ORDER = [
    ["include"],
    ["util/text"],
    ["util"],
    ["util/yaml"],
    ["api"],
    ["api/config", "platform/os", "platform/gpu", "platform/topology"],
    ["control/store"],
    ["control"],
    ["transports/intranode/target"],
    ["transports/common"],
    [
        "transports/staging",
        "transports/stream",
        "transports/intranode/initiator",
        "transports/file",
    ],
    ["transports/rdma", "transports/tcp"],
    ["transports/intranode/shm", "transports/intranode/cuda_ipc"],
    ["core"],
    ["api/prometheus", "examples", "testing"],
]
ENGINE_RANKS = {f"engine/{name}": rank for rank, row in enumerate(ENGINE_ORDER) for name in row}

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^">]+)')


def layer_of(file: str) -> str | None:
    """Returns the innermost folder of the tables that holds the file."""
    listed = set(ENGINE_RANKS) if file.startswith("engine/") else set(TOP_LEVEL)
    return next((str(folder) for folder in Path(file).parents if str(folder) in listed), None)


def may_include(file: str, header: str) -> bool:
    top = file.partition("/")[0]
    allowed = [top, *TOP_LEVEL[top]]
    if file.endswith("_test.cpp"):
        # A test may use all of a top-level folder that its subject may use a part of.
        return header.partition("/")[0] in (folder.partition("/")[0] for folder in allowed)
    if not any(header.startswith(folder + "/") for folder in allowed):
        return False
    own, other = layer_of(file) or "", layer_of(header) or ""
    return top != "engine" or own == other or ENGINE_RANKS.get(other, -1) < ENGINE_RANKS[own]


def main() -> int:
    files = source_files("*.h", "*.c", "*.cpp", "*.cu")
    by_name = {file: file for file in files}
    by_name |= {file.partition("/include/")[2]: file for file in files if "/include/" in file}
    errors = []
    for file in files:
        if layer_of(file) is None:
            errors.append(f"{file}: its folder is in no layer")
            continue
        for number, line in enumerate(Path(file).read_text().splitlines(), 1):
            if match := INCLUDE.match(line):
                beside = os.path.normpath(os.path.join(os.path.dirname(file), match[1]))
                header = by_name.get(beside) or by_name.get(match[1])
                if header and not may_include(file, header):
                    errors.append(f"{file}:{number}: {layer_of(file)} may not include {header}")
    if errors:
        print(*errors, "The layers are in ci/include_checks/layers.py.", sep="\n", file=sys.stderr)
        return 1
    print(f"{len(files)} files keep to their layers")
    return 0


if __name__ == "__main__":
    sys.exit(main())
