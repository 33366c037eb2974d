"""A digest of the code that a method runs: its own, and the helpers and constants that it names.

It is taken from the loaded bytecode. So comments and layout do not count, a file edited after it
was imported does not mislead, and digests compare only within one minor version of Python.
"""

import contextlib
import dataclasses
import dis
import functools
import hashlib
import inspect
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

_PLAIN = (str, bytes, int, float, bool, type(None))
_WITHOUT_EFFECT = ("NOP", "EXTENDED_ARG")


def code_digest(method: type) -> str:
    parts = _Walk(method.__module__.partition(".")[0]).parts(method)
    return hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()[:16]


class _Walk:
    """Follows references, but not into installed libraries, whose versions are recorded."""

    def __init__(self, package: str) -> None:
        self.packages = {"wsc_jax", package}
        self.seen: dict[int, Any] = {}

    def parts(self, value: Any) -> Iterator[str]:
        if callable(value) and not isinstance(value, type):
            value = inspect.unwrap(value)
        if isinstance(value, _PLAIN):
            yield repr(value)
        elif isinstance(value, np.ndarray | np.generic):
            yield repr(value.tolist())
        elif isinstance(value, set | frozenset):
            yield from sorted(" ".join(self.parts(item)) for item in value)
        elif isinstance(value, tuple):
            for item in value:
                yield from self.parts(item)
        elif id(value) not in self.seen:
            self.seen[id(value)] = value  # Kept, so that no other object gets its id.
            yield from self._contents(value)

    def _contents(self, value: Any) -> Iterator[str]:
        if isinstance(value, list | Mapping):
            yield from self.parts(tuple(value.items() if isinstance(value, Mapping) else value))
        elif isinstance(value, functools.partial):
            yield from self.parts((value.func, value.args, value.keywords))
        elif isinstance(value, property):
            yield from self.parts(value.fget)
        elif isinstance(value, type) and self._is_followed(value.__module__):
            yield from self.parts((value.__bases__, self._members(value)))
        elif isinstance(value, types.FunctionType) and self._is_followed(value.__module__):
            yield from self._function(value)
        elif isinstance(name := getattr(value, "__name__", None), str):
            yield name
        else:
            yield from self.parts(type(value))

    def _members(self, cls: type) -> dict[str, Any]:
        """Its functions, options and plain constants. The defaults of options are in the config."""
        is_options = dataclasses.is_dataclass(cls) and cls.__name__.endswith("Options")
        return {
            name: member
            for name, member in sorted(vars(cls).items())
            if name == "__call__" or not name.startswith("__")
            if callable(member)
            or isinstance(member, property | classmethod)
            or (isinstance(member, (*_PLAIN, tuple)) and not is_options and name[0] != "_")
        }

    def _function(self, function: types.FunctionType) -> Iterator[str]:
        instructions = _instructions(function.__code__)
        yield from self.parts(tuple((each.opname, each.argval) for each in instructions))
        yield from self.parts((function.__defaults__, function.__kwdefaults__))
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # The variable was never set.
                yield from self.parts(cell.cell_contents)
        attributes = sorted({each.argval for each in instructions if each.opcode in dis.hasname})
        for name in (each.argval for each in instructions if each.opname == "LOAD_GLOBAL"):
            target = function.__globals__.get(name)
            if isinstance(target, types.ModuleType) and self._is_followed(target.__name__):
                target = tuple(vars(target)[each] for each in attributes if each in vars(target))
            yield from self.parts(target)

    def _is_followed(self, module: str | None) -> bool:
        package = (module or "").partition(".")[0]
        file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
        is_library = "site-packages" in file or "dist-packages" in file
        return package in self.packages or not (is_library or package in sys.stdlib_module_names)


@functools.cache
def _instructions(code: types.CodeType) -> list[dis.Instruction]:
    """With those of nested functions and comprehensions."""
    found = []
    for each in dis.get_instructions(code):
        if isinstance(each.argval, types.CodeType):
            found += _instructions(each.argval)
        elif each.opname not in _WITHOUT_EFFECT:
            found.append(each._replace(argval=None) if each.opcode in dis.hasjrel else each)
    return found
