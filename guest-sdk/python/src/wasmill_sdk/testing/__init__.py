"""Runs an operator natively, under pytest or unittest, with no Wasm build and no host."""

from ._harness import Harness
from ._window import Fired, aggregate, fire_window

__all__ = ["Fired", "Harness", "aggregate", "fire_window"]
