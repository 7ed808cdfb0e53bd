"""The code in the manual runs, and the stubs and docstrings cover the package."""

import ast
import inspect
import re
from pathlib import Path

import framefold
import framefold.sklearn


def test_the_code_in_the_manual_runs(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    blocks, names = re.findall(r"```python\n(.*?)```", manual, re.DOTALL), {}
    assert len(blocks) > 4
    monkeypatch.chdir(tmp_path)
    for block in blocks:
        exec(block, names)


def test_the_stubs_name_what_the_extension_has():
    def public(thing):
        return {name for name in vars(thing) if not name.startswith("_")}

    def declared(node):
        names = (getattr(item, "name", None) or item.target.id for item in node.body if is_declaration(item))
        return {name for name in names if not name.startswith("_")}

    def is_declaration(item):
        return isinstance(item, ast.ClassDef | ast.FunctionDef | ast.AnnAssign)

    stubs = ast.parse(Path(framefold.__file__).with_name("_native.pyi").read_text())
    assert declared(stubs) == public(framefold._native)
    for node in stubs.body:
        if isinstance(node, ast.ClassDef):
            assert declared(node) == public(getattr(framefold._native, node.name))


def test_everything_public_has_a_docstring():
    for module in framefold, framefold.inference, framefold.prior, framefold.scenes, framefold.sklearn:
        for item in (getattr(module, name) for name in module.__all__):
            members = vars(item).items() if inspect.isclass(item) else []
            methods = [value for name, value in members if inspect.isfunction(value) and name[0] != "_"]
            assert all(thing.__doc__ for thing in [item, *methods]), item
