"""A read-only file system in the component's memory, behind `open` and the functions of `os`.

Imports, `pathlib`, `importlib.resources`, `pkgutil` and `zoneinfo` all come down to these functions. A real
file comes first: one of the build, or of a folder that the manifest allows.
"""

import builtins
import errno
import io
import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, Self

# componentize-py mounts each folder of the module path under its number, and the project's is first.
PROJECT = "/0/"

_files: dict[str, tuple[int, bytes | memoryview]] = {}
"""The size and the content, by absolute path. Content in `bytes` is compressed."""
_folders: dict[str, set[str]] = {}
"""The names in each folder."""
on_missing: Callable[[str], None] | None = None
"""Is told of each path that is neither a real file nor a kept one."""


def add(path: str, content: bytes | memoryview) -> None:
    """Keeps a file under an absolute path. A view is kept as it is, which takes no time."""
    _files[path] = (len(content), zlib.compress(content, 1) if isinstance(content, bytes) else content)
    folder, name = os.path.split(path)
    while folder != "/":
        _folders.setdefault(folder, set()).add(name)
        folder, name = os.path.split(folder)


def read(path: str) -> bytes:
    """A kept file. Any other is empty."""
    _, content = _files.get(path, (0, memoryview(b"")))
    return zlib.decompress(content) if isinstance(content, bytes) else bytes(content)


def mount() -> None:
    """Puts the kept files behind the real ones. A module that is imported later binds these functions."""
    for name, kept, modules in (
        ("open", _open, (builtins, io, sys.modules["_io"])),
        ("stat", _stat, (os, sys.modules["posix"])),
        ("lstat", _stat, (os, sys.modules["posix"])),
        ("listdir", _listdir, (os, sys.modules["posix"])),
        ("scandir", _Scan, (os, sys.modules["posix"])),
    ):
        overlay = _Overlay(getattr(modules[0], name), kept)
        for module in modules:
            setattr(module, name, overlay)
    real_access = os.access

    def access(path: Any, mode: int, **options: Any) -> bool:
        return real_access(path, mode, **options) or (not mode & os.W_OK and _locate(path) is not None)

    os.access = access


def _locate(path: Any) -> str | None:
    """Where `path` is kept. The working folder, which `os.getcwd` calls `/`, is the project's."""
    name = os.fsdecode(path)
    for place in map(os.path.normpath, (name, PROJECT + name) if name else ()):
        if place in _files or place in _folders:
            return place
    if on_missing is not None:
        on_missing(name)
    return None


class _Overlay:
    """Not a function, since a built-in one does not become a method when a class holds it."""

    def __init__(self, real: Callable[..., Any], kept: Callable[..., Any]) -> None:
        self._real = real
        self._kept = kept
        self.__name__ = real.__name__

    def __call__(self, *args: Any, **options: Any) -> Any:
        try:
            return self._real(*args, **options)
        except FileNotFoundError:
            path = args[0] if args else options.pop("file", options.pop("path", None))
            path = "." if path is None else os.fspath(path)
            place = _locate(path)
            if place is None or options.get("dir_fd") is not None:
                raise
        return self._kept(place, path, *args[1:], **options)


def _error(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


class _Content(io.BytesIO):
    name: str
    mode = "rb"

    def writable(self) -> bool:
        return False


def _open(
    place: str,
    path: str,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    closefd: bool = True,
    opener: object = None,
) -> IO[Any]:
    if place in _folders:
        raise _error(errno.EISDIR, path)
    if set(mode) & set("wax+"):
        raise _error(errno.EROFS, path)
    content = _Content(read(place))
    content.name = path
    file = io.BufferedReader(content)
    if "b" in mode:
        return file
    text = io.TextIOWrapper(file, encoding, errors, newline)
    text.mode = mode  # type: ignore[misc]
    return text


def _stat(place: str, path: str, **options: object) -> os.stat_result:
    """Every time is 1970, so that no result depends on when the component was built."""
    mode, size = (stat.S_IFREG | 0o444, _files[place][0]) if place in _files else (stat.S_IFDIR | 0o555, 0)
    times = {f"st_{kind}time{unit}": 0 for kind in "amc" for unit in ("", "_ns")}
    return os.stat_result((mode, zlib.crc32(os.fsencode(place)), 0, 1, 0, 0, size, 0, 0, 0), times)


def _listdir(place: str, path: str | bytes) -> list[Any]:
    if place in _files:
        raise _error(errno.ENOTDIR, os.fsdecode(path))
    return [os.fsencode(name) if isinstance(path, bytes) else name for name in sorted(_folders[place])]


class _Entry:
    """As `os.DirEntry`, which Python code cannot make."""

    def __init__(self, place: str, folder: str, name: str) -> None:
        self._place = f"{place}/{os.fsdecode(name)}"
        self.name = name
        self.path = os.path.join(folder, name)

    def __fspath__(self) -> str:
        return self.path

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._place in _folders

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._place in _files

    def is_symlink(self) -> bool:
        return False

    is_junction = is_symlink

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return _stat(self._place, self.path)

    def inode(self) -> int:
        return self.stat().st_ino


class _Scan(Iterator[_Entry]):
    def __init__(self, place: str, path: str) -> None:
        self._entries = iter([_Entry(place, path, name) for name in _listdir(place, path)])

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())
