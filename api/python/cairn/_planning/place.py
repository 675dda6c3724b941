"""The terms in which the parts of a load's plan talk to each other."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .saved import Entry

Finish = Callable[[], Any]
"""Completes the load of one thing, and gives what is to stand in its place."""


class Place(NamedTuple):
    """What encloses a part of the state."""

    per_rank: bool = False
    owner: Any = None
    """The object whose state this is. The template is not the caller's, and stays as it is."""
    keeps_no_keys: bool = False
    """A key that only the template has is dropped, even with `allow_missing`."""
    parameter: Any = None
    """The parameter whose optimizer state this is, if it is known."""
    allocate: Callable[[str, Entry, dict[str, Any]], Any] | None = None
    """May give the memory for a saved tensor with these marks."""

    @property
    def is_callers(self) -> bool:
        """Whether the template decides what is loaded."""
        return not (self.owner or self.per_rank)

    def for_parts(self) -> Place:
        """The place of a composite tensor's parts."""
        return Place(self.per_rank, self.owner or object())
