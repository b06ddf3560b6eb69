"""Describes an exception inside a component."""

import os
import re
from functools import lru_cache
from traceback import walk_tb

from ._files import PROJECT, read

_UNINTERESTING = (os.path.dirname(__file__) + "/", "<frozen importlib", "/python/importlib/")
_MOUNT = re.compile(r"^/(\d+|python)/")
_MOST_FRAMES = 8
_MOST_CAUSES = 3


def describe(error: BaseException) -> str:
    """The message, then the stack without the SDK's own frames, and the same for each cause."""
    parts = [_one(error)]
    while len(parts) <= _MOST_CAUSES:
        cause = error.__cause__ if error.__suppress_context__ else error.__context__
        if cause is None:
            break
        parts.append(_one(error := cause))
    return "\ncaused by ".join(parts)


def _one(error: BaseException) -> str:
    lines = [f"{type(error).__name__}: {error}".removesuffix(": ")]
    if isinstance(error, ModuleNotFoundError):
        lines[0] += "; a package must be listed in requirements.txt"
    if isinstance(error, FileNotFoundError):
        lines[0] += "; a guest has the data files that `wasmill build` lists, and `allow.folders`"
    frames = [(frame.f_code, number) for frame, number in walk_tb(error.__traceback__)]
    frames = [(code, number) for code, number in frames if not code.co_filename.startswith(_UNINTERESTING)]
    if len(frames) > _MOST_FRAMES:
        # A library's frames give way first, since the author is looking for a line of their own.
        frames = [frame for frame in frames[:-1] if frame[0].co_filename.startswith(PROJECT)] + frames[-1:]
    for code, number in frames[-_MOST_FRAMES:]:
        lines.append(_frame(code.co_filename, number, code.co_name))
    if isinstance(error, SyntaxError) and error.filename and error.text:
        lines += [_place(error.filename, error.lineno), f"    {error.text.strip()}"]
    return "\n".join(lines).encode(errors="backslashreplace").decode()


@lru_cache(maxsize=256)
def _frame(path: str, number: int, function: str) -> str:
    """Bad records tend to fail in the same few places."""
    quoted = [line.decode(errors="replace").strip() for line in read(path).splitlines()[number - 1 : number]]
    return "\n    ".join([f"{_place(path, number)}, in {function}", *quoted])


def _place(path: str, line: int | None) -> str:
    return f'  File "{_MOUNT.sub("", path)}", line {line}'
