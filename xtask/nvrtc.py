"""Print the PTX of a CUDA source: nvrtc.py LIBRARY_FOLDER SOURCE [NVRTC_OPTION]..."""

import ctypes
import signal
import sys
from pathlib import Path


def fetch(nvrtc: ctypes.CDLL, program: ctypes.c_void_p, getter: str) -> str:
    """The text that one of NVRTC's pairs of size and content functions gives."""
    size = ctypes.c_size_t()
    nvrtc[f"{getter}Size"](program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    nvrtc[getter](program, text)
    return text.value.decode()


def main() -> int:
    # NVRTC takes seconds, but some sources send it into an endless loop.
    signal.alarm(120)
    folder, source = Path(sys.argv[1]), Path(sys.argv[2])
    # NVRTC opens its built-ins by name, which finds them only if they are loaded already.
    ctypes.CDLL(str(folder / "libnvrtc-builtins.so.11.8"))
    nvrtc = ctypes.CDLL(str(folder / "libnvrtc.so.11.2"))

    program = ctypes.c_void_p()
    text, name = source.read_bytes(), source.name.encode()
    if nvrtc.nvrtcCreateProgram(ctypes.byref(program), text, name, 0, None, None):
        sys.exit(f"NVRTC did not accept {source}")
    options = [f"--include-path={source.parent}", *sys.argv[3:]]
    encoded = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    status: int = nvrtc.nvrtcCompileProgram(program, len(options), encoded)
    sys.stderr.write(fetch(nvrtc, program, "nvrtcGetProgramLog"))
    if status == 0:
        sys.stdout.write(fetch(nvrtc, program, "nvrtcGetPTX"))
    return status


if __name__ == "__main__":
    sys.exit(main())
