"""The wheel, and the types that it declares."""

import ast
import importlib.util
import inspect
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
import zipfile
from pathlib import Path

from moonquake import _native

ROOT = Path(__file__).resolve().parents[3]
USE = """
import moonquake, moonquake.as_mooncake, moonquake.testing
moonquake.as_mooncake.install()
from mooncake.engine import TransferEngine
assert TransferEngine is moonquake.TransferEngine
assert moonquake.TransferEngine().initialize("127.0.0.1", "P2PHANDSHAKE", "tcp", "") == 0
print(moonquake.__file__)
"""


def needs(*modules):
    missing = [module for module in modules if importlib.util.find_spec(module) is None]
    return unittest.skipIf(missing, f"this Python lacks {missing}; see `ci/install python`")


def types_in(function):
    """Of its arguments and its result, less what pybind11 spells in its own way."""
    arguments = function.args.posonlyargs + function.args.args
    arguments = [each for each in arguments if each.arg != "self"]
    text = ", ".join(map(ast.unparse, [*(each.annotation for each in arguments), function.returns]))
    text = re.sub(r"Optional\[(\w+(\[.*?\])?)\]", r"\1", text)
    return re.sub(r"(\w+\.)+|Supports| \| None", "", text).lower().replace("sequence", "list")


class Package(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.scratch = Path(scratch.name)

    def python(self, *arguments, **variables):
        result = subprocess.run(
            [sys.executable, "-B", *arguments],
            cwd=self.scratch,
            env={**os.environ, **variables},
            capture_output=True,
            text=True,
        )
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def test_the_stubs_match_the_module(self):
        # mypy's stubtest sees only names here: pybind11 gives its signatures in docstrings alone.
        stubs = ast.parse(Path(_native.__file__).with_name("_native.pyi").read_text())

        def parsed(function):
            return types_in(ast.parse(f"def {function.__doc__.strip()}: ...").body[0])

        declared = {
            (kind.name, method.name): types_in(method)
            for kind in stubs.body
            if isinstance(kind, ast.ClassDef)
            for method in kind.body
        }
        compiled = {
            (kind.__name__, name): parsed(method)
            for kind in vars(_native).values()
            if isinstance(kind, type)
            for name, method in vars(kind).items()
            if name == "__init__" or not name.startswith("_")
        }
        declared |= {f.name: types_in(f) for f in stubs.body if isinstance(f, ast.FunctionDef)}
        compiled |= {name: parsed(f) for name, f in vars(_native).items() if inspect.isbuiltin(f)}
        self.assertIn(("Engine", "transfer"), compiled)
        self.assertEqual(declared, compiled)

    @needs("pip", "setuptools", "wheel")
    def test_a_wheel_holds_all_that_is_needed(self):
        # A copy, as setuptools writes beside its sources. The module comes from this build.
        source = self.scratch / "source"
        shutil.copytree(ROOT / "bindings/python/moonquake", source / "bindings/python/moonquake")
        (source / "docs/reference").mkdir(parents=True)
        for name in [
            "pyproject.toml",
            "setup.py",
            "CMakeLists.txt",
            "LICENSE",
            "docs/reference/python-api.md",
        ]:
            shutil.copy(ROOT / name, source / name)
        offline = ["--no-build-isolation", "--no-index", "--disable-pip-version-check"]
        self.python("-m", "pip", "wheel", *offline, source, PYTHONPATH="")

        (wheel,) = self.scratch.glob("moonquake-*-cp3*.whl")
        site = self.scratch / "site"
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)
        self.assertFalse((site / "mooncake").exists())
        for name in ["py.typed", "_native.pyi"]:
            self.assertTrue((site / "moonquake" / name).exists(), name)
        self.assertIn(str(site), self.python("-c", USE, PYTHONPATH=str(site)))


if __name__ == "__main__":
    import support  # noqa: F401  It drops the settings of whoever runs the tests.

    unittest.main()
