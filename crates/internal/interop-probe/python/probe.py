"""Our tensors as Python objects, through the C functions of the probe library."""

import ctypes
import json
import os
from ctypes import c_bool, c_char_p, c_double, c_int64, c_void_p, py_object
from pathlib import Path
from typing import Any

DELETER = ctypes.CFUNCTYPE(None, c_void_p)
NAMES = {True: b"dltensor_versioned", False: b"dltensor"}
USED_NAMES = {versioned: b"used_" + name for versioned, name in NAMES.items()}
DELETER_OFFSETS = {True: 16, False: 56}


def declare(library: ctypes.CDLL, name: str, result: Any, *arguments: Any) -> Any:
    function = library[name]
    function.restype, function.argtypes = result, arguments
    return function


python = ctypes.pythonapi
new_capsule = declare(python, "PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
capsule_pointer = declare(python, "PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
rename_capsule = declare(python, "PyCapsule_SetName", ctypes.c_int, py_object, c_char_p)

# PyDLL keeps the interpreter's lock, as an extension module would.
library = ctypes.PyDLL(os.environ["INTEROP_PROBE"])
c_message = declare(library, "probe_message", c_char_p)
c_new = declare(library, "probe_new", c_void_p, c_char_p, c_bool, c_bool)
c_import = declare(library, "probe_import", c_void_p, c_void_p, c_bool, c_bool)
c_export = declare(library, "probe_export", c_void_p, c_void_p, c_bool)
c_drop = declare(library, "probe_drop", None, c_void_p)
c_address = declare(library, "probe_address", c_void_p, c_void_p)
c_describe = declare(library, "probe_describe", c_bool, c_void_p)
c_fill = declare(library, "probe_fill", c_bool, c_void_p, c_double)
c_save = declare(library, "probe_save", c_bool, c_void_p, c_char_p, c_bool, c_bool)
c_layout = declare(library, "probe_layout", c_bool)
c_live_buffers = declare(library, "probe_live_buffers", c_int64)


class Refused(Exception):
    """An error of the Rust side."""


def checked(result: Any) -> Any:
    if not result:
        raise Refused(c_message().decode())
    return result


class Ours:
    """A Rust `Tensor`, which speaks `__dlpack__`."""

    def __init__(self, handle: int, versioned: bool = True) -> None:
        self.handle, self.versioned = handle, versioned

    def __del__(self) -> None:
        c_drop(self.handle)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0

    def __dlpack__(self, max_version: tuple[int, int] | None = None, **_: Any) -> Any:
        versioned = self.versioned and max_version is not None
        pointer = probe.count_deletions(checked(c_export(self.handle, versioned)), versioned)
        return new_capsule(pointer, NAMES[versioned], None)

    def address(self) -> int:
        return c_address(self.handle)

    def describe(self) -> tuple[str, list[int], list[int], bytes]:
        """The dtype, sizes, strides, and the bytes of the elements in row-major order."""
        checked(c_describe(self.handle))
        dtype, sizes, strides, data = c_message().decode().split(";")
        return dtype, json.loads(sizes), json.loads(strides), bytes(json.loads(data))

    def fill(self, value: float) -> None:
        checked(c_fill(self.handle, value))

    def save(self, path: Path, compressed: bool, big_endian: bool) -> None:
        checked(c_save(self.handle, bytes(path), compressed, big_endian))


class Probe:
    def __init__(self) -> None:
        # How often the deleter of each exchanged tensor has run, in order of exchange.
        self.deletions: list[int] = []
        self.callbacks: list[Any] = []

    def new(
        self, dtype: str, versioned: bool = True, read_only: bool = False, strided: bool = True
    ) -> Ours:
        """Twelve elements that Rust owns, or a 3 by 2 view of them with an offset and gaps."""
        return Ours(checked(c_new(dtype.encode(), read_only, strided)), versioned)

    def take(self, array: Any, versioned: bool = True, copy: bool = False) -> Ours:
        capsule = array.__dlpack__(max_version=(1, 3)) if versioned else array.__dlpack__()
        pointer = self.count_deletions(capsule_pointer(capsule, NAMES[versioned]), versioned)
        rename_capsule(capsule, USED_NAMES[versioned])
        return Ours(checked(c_import(pointer, versioned, copy)))

    def live_buffers(self) -> int:
        return c_live_buffers()

    def layout_assertions(self) -> str:
        checked(c_layout())
        return c_message().decode()

    def count_deletions(self, pointer: int, versioned: bool) -> int:
        slot = c_void_p.from_address(pointer + DELETER_OFFSETS[versioned])
        original, index = ctypes.PYFUNCTYPE(None, c_void_p)(slot.value or 0), len(self.deletions)

        def counted(managed: int) -> None:
            self.deletions[index] += 1
            original(managed)

        self.deletions.append(0)
        self.callbacks.append(DELETER(counted))
        slot.value = ctypes.cast(self.callbacks[-1], c_void_p).value
        return pointer


probe = Probe()
