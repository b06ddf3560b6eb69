"""The three kinds of code that a component can export."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, Generic, TypeVar, overload

from ._batch import Batch
from ._codec import decode, decode_key, encode_record
from ._context import Context, Output, output_id, raw_bytes
from ._setup import Setup
from ._time import Timer

A = TypeVar("A")


class Code:
    """What the three kinds share."""

    raw: ClassVar[bool] = False
    """Whether it takes records as the `bytes` that they arrived in, which need not be JSON."""

    def __init__(self, setup: Setup) -> None:
        """Reads the config and makes declarations, the same ones every time."""


class Operator(Code, ABC):
    """The code of a `type = "wasm"` node.

    Handling a record is a transaction. After an exception its state writes, timers and output are undone,
    and it goes to the operator's `errors` stream. The host may replace the instance at any time, so what
    must last belongs in state.
    """

    fields: Sequence[str] | None = None
    """The fields that it reads. The host then sends only those, which is much cheaper.

    A nested one is asked for as `"a.b"`, and arrives under that name.
    """

    def on_record(self, record: Any, cx: Context, /) -> None:
        """Handles a record of the `input`, or of the `left` input of an operator with two."""
        raise NotImplementedError("the operator has no `on_record`")

    def on_batch(self, batch: Batch, /) -> None:
        """Handles many records at once, as a list for each of `fields`, in place of `on_record`.

        Its results must not depend on where batches end. After an exception each record is tried alone.
        """
        raise NotImplementedError("the operator has no `on_batch`")

    def on_right(self, record: Any, cx: Context, /) -> None:
        """Handles a record of the `right` input. By default `on_record` or `on_batch` does."""
        self.on_record(record, cx)

    def on_timer(self, timer: Timer, cx: Context, /) -> None:
        """Handles a timer that is due."""
        raise NotImplementedError("a timer fired, but the operator has no `on_timer`")

    def on_broadcast(self, record: Any, cx: Context, /) -> None:
        """Handles a whole record of the `broadcast` input, which every instance gets. It has no key."""
        raise NotImplementedError("the operator has a `broadcast` input, but no `on_broadcast`")

    def save(self) -> Iterable[tuple[str | None, Any]]:
        """Hands over what it keeps in its own attributes, as pairs of a key and a JSON value.

        A key is what `Context.key_json` gave, and a rescale moves the entry with that key's records.
        Entries whose key is `None` are split evenly. The host cannot undo changes to attributes, so an
        operator that overrides this gets one record a call. Prefer state.
        """
        return ()

    def restore(self, key: str | None, value: Any, /) -> None:
        """Takes back one entry that `save` made, when the job resumes."""
        raise NotImplementedError("the checkpoint holds what `save` gave, but the operator has no `restore`")


class Aggregate(Code, ABC, Generic[A]):
    """An incremental aggregate: the window keeps an accumulator `A` as JSON, never the records."""

    @abstractmethod
    def create(self) -> A:
        """An accumulator of no records."""

    @abstractmethod
    def add(self, accumulator: A, record: Any, /) -> A:
        """The accumulator with a record added. It may be changed in place."""

    @abstractmethod
    def merge(self, first: A, second: A, /) -> A:
        """The accumulator of two parts of a window, the earlier part first."""

    def result(self, accumulator: A, /) -> Any:
        """A dict, whose fields join the key and the window's bounds. By default the accumulator."""
        return accumulator


class Window:
    """A window that is firing."""

    def __init__(
        self,
        key: str,
        bounds: tuple[int, int] | None,
        next_page: Callable[[], list[bytes]],
        emit: Callable[[int, bytes], None],
        raw: bool,
    ) -> None:
        self.key: Any = decode_key(key.encode())
        """Its key, as `Context.key` gives one."""
        self.bounds = bounds
        """Its start and its exclusive end. A count window has none."""
        records = (record for page in iter(next_page, []) for record in page)
        self.records: Iterator[Any] = records if raw else (decode(it, "the record") for it in records)
        """Its records in order of arrival, fetched a page at a time. Each is given only once."""
        self._emit = emit

    def emit(self, record: Any, output: Output | None = None) -> None:
        """Emits a record as JSON. It carries the window's time."""
        self.emit_raw(encode_record(record), output)

    def emit_raw(self, record: bytes, output: Output | None = None) -> None:
        """Emits bytes as they are."""
        self._emit(0 if output is None else output_id(output), raw_bytes(record))


class WindowFunction(Code, ABC):
    """A function over all the records of a window."""

    @abstractmethod
    def on_window(self, window: Window, /) -> None:
        """Called each time a window fires."""


C = TypeVar("C", bound=type[Operator] | type[Aggregate[Any]] | type[WindowFunction])
_NAME = "_wasmill_export"


@overload
def export(code: C, /) -> C: ...
@overload
def export(name: str, /) -> Callable[[C], C]: ...
def export(code_or_name: Any, /) -> Any:
    """Marks the class of `main.py` that the component runs.

    Several are marked as `@export("name")`, and the manifest picks one with `config.operator`.
    """

    def mark(code: Any) -> Any:
        if not (isinstance(code, type) and issubclass(code, Operator | Aggregate | WindowFunction)):
            raise TypeError(f"{code!r} must be a subclass of Operator, Aggregate or WindowFunction")
        setattr(code, _NAME, code_or_name if isinstance(code_or_name, str) else None)
        return code

    return mark if isinstance(code_or_name, str) else mark(code_or_name)


def exported(members: Iterable[object]) -> dict[str | None, type[Code]]:
    """The marked classes among a module's members, by the names that they were given."""
    marked = {member for member in members if isinstance(member, type) and _NAME in vars(member)}
    by_name = {getattr(code, _NAME): code for code in marked}
    if len(by_name) < len(marked) or (len(marked) > 1 and None in by_name):
        raise LookupError('main.py exports several classes, so each needs a name of its own: @export("name")')
    return by_name


def choose(choices: dict[str | None, type[Code]], config: dict[str, Any]) -> type[Code]:
    """The code that the config asks for. The setting that names it is taken out of the config."""
    if not choices:
        raise LookupError(
            "main.py has only functions, and no class that is marked with `@export`; "
            "name the component in an operator's `functions`"
        )
    if None in choices:
        return choices[None]
    name = config.pop("operator", None)
    if not isinstance(name, str) or name not in choices:
        names = ", ".join(sorted(f'"{name}"' for name in choices))
        raise LookupError(f"set `config.operator` to one of {names}")
    return choices[name]
