"""Writes docs/reference.md from the signatures and docstrings. Run it with `make reference`."""

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from typing import Any

import constructs_pkg
import constructs_pkg.testing
import freshfleet_runtime.reader
from constructs_pkg.shared.base import UsesProvider

PAGE = Path(__file__).with_name("reference.md")
HEADER = """# Reference

<!-- Generated from the docstrings by `make reference`. -->

Everything is imported from `constructs_pkg`, except `stable_template`, which is in
`constructs_pkg.testing`, and `ChunkedReader` and `ConfigUnreadable`, which are in
`freshfleet_runtime.reader`. An `AgentValue` is text, a number, a bool, a list or a dict.

A *pass* is one run of a construct's Lambda function. [Concepts](concepts.md#glossary) explains the
other terms.
"""


def render() -> str:
    blocks = [HEADER.strip()]
    for module in (constructs_pkg, constructs_pkg.testing, freshfleet_runtime.reader):
        for name in sorted(module.__all__):
            blocks += _entry(name, getattr(module, name))
    return "\n\n".join(blocks) + "\n"


def _entry(name: str, item: Any) -> Iterator[str]:
    yield f"## {name}"
    node = ast.parse(textwrap.dedent(inspect.getsource(item))).body[0]
    if isinstance(node, ast.FunctionDef):
        yield from _callable(name, node, node)
        return
    assert isinstance(node, ast.ClassDef)
    methods = {child.name: child for child in node.body if isinstance(child, ast.FunctionDef)}
    # Apps call a constructor only if the class's docstring lists its arguments.
    has_arguments = "\nArgs:\n" in (ast.get_docstring(node) or "")
    yield from _callable(name, methods.get("__init__") if has_arguments else None, node)
    if issubclass(item, Enum):
        yield ", ".join(f"`{member.name}`" for member in item)
    properties = {
        key: ast.get_docstring(method)
        for key, method in methods.items()
        if "property" in map(ast.unparse, method.decorator_list)
    }
    if UsesProvider in item.__bases__:
        properties |= {key: getattr(item, key).__doc__ for key in ("provider_function", "ledger")}
    rows = [f"| `{key}` | {text} |" for key, text in properties.items() if text]
    if rows:
        yield "\n".join(["| Property | Meaning |", "|---|---|", *rows])
    for key, method in methods.items():
        if not key.startswith("_") and key not in properties and ast.get_docstring(method):
            yield f"### {name}.{key}"
            yield from _callable(key, method, method)


def _callable(
    name: str, function: ast.FunctionDef | None, documented: ast.FunctionDef | ast.ClassDef
) -> Iterator[str]:
    summary, *sections = re.split(r"\n(Args|Attributes):\n", ast.get_docstring(documented) or "")
    yield summary.strip()
    if function:
        yield f"```python\n{_signature(name, function)}\n```"
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        rows = []
        for entry in re.split(r"\n(?=\S)", textwrap.dedent(body).strip()):
            key, text = entry.split(": ", 1)
            rows.append(f"| `{key}` | {' '.join(text.split())} |")
        heading = "Argument" if title == "Args" else "Attribute"
        yield "\n".join([f"| {heading} | Meaning |", "|---|---|", *rows])


def _signature(name: str, function: ast.FunctionDef) -> str:
    given = function.args
    parts = [ast.unparse(item) for item in given.args if item.arg != "self"]
    if given.vararg or given.kwonlyargs:
        parts.append(f"*{ast.unparse(given.vararg) if given.vararg else ''}")
    for item, default in zip(given.kwonlyargs, given.kw_defaults, strict=True):
        parts.append(ast.unparse(item) + (f" = {ast.unparse(default)}" if default else ""))
    if given.kwarg:
        parts.append(f"**{given.kwarg.arg}")
    result = ast.unparse(function.returns).strip("'") if function.returns else "None"
    arrow = "" if result == "None" else f" -> {result}"
    line = f"{name}({', '.join(parts)}){arrow}"
    if len(line) <= 100:
        return line
    return "".join([f"{name}(\n", *(f"    {part},\n" for part in parts), f"){arrow}"])


if __name__ == "__main__":
    target = Path(sys.argv[1]) if len(sys.argv) > 1 else PAGE
    target.write_text(render(), encoding="utf-8")
