"""What a kind of object must be able to do, and what any object gets."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from .. import _errors
from .._errors import Error, InvalidError
from .._names import join, quoted

if TYPE_CHECKING:
    from .._capture import Capture
    from .._planning.place import Place
    from .._planning.plan import Plan
    from .._saving import Saver, Scope

# The stages in which objects are called.
MODULES, OPTIMIZERS, OTHERS, GENERATORS = range(4)


def no_dict(state: object) -> InvalidError:
    return InvalidError(
        f"the state's state_dict() gives a {type(state).__name__}, and only a container can be the "
        'whole state; put the object in a dict, as in {"name": thing}'
    )


@contextlib.contextmanager
def calling(method: str, name: str) -> Iterator[None]:
    """Say which object an exception came from."""
    try:
        yield
    except Error:
        raise
    except Exception as cause:
        error = _errors.from_exception(cause)
        changed = "the state's buffers have changed, and " if method == "load_state_dict" else ""
        raise type(error)(f"{changed}{method}() of {quoted(name)} raised {error}") from cause


def keys_within(name: str, thing: object) -> Iterator[str]:
    """The names of the keys of a dict, and of the dicts in it."""
    if isinstance(thing, Mapping):
        for key, part in thing.items():
            yield (path := join(name, key))
            yield from keys_within(path, part)


class Object:
    """A view of an object for one save or load. `load_state_dict` receives what `state_dict`
    returned at the save."""

    stage: ClassVar[int] = OTHERS
    order: tuple[Any, ...]
    """Sorts the objects of a state for `load_state_dict`."""

    @staticmethod
    def accepts(thing: Any) -> bool:
        return True

    def __init__(self, name: str, thing: Any, capture: Capture) -> None:
        self.name = name
        self.thing = thing
        with calling("state_dict", name):
            self.state = self.get_state(capture)

    def get_state(self, capture: Capture) -> Any:
        with capture.parameters.watching_optimizers_of(self.thing):
            return self.thing.state_dict()

    def save(self, saver: Saver, name: str, scope: Scope) -> None:
        saver.add(name, self.state, scope)

    def plan(self, plan: Plan, name: str, place: Place) -> Callable[[], None] | None:
        """Plan the load. Returns what is to call `load_state_dict`, unless nothing is."""
        state = plan.thing(name, self.state, place)
        return lambda: self.load(name, state())

    def load(self, name: str, state: Any) -> None:
        with calling("load_state_dict", name):
            self.thing.load_state_dict(state)

    def warn_of_unused(self, plan: Plan, name: str, unused: set[str]) -> None:
        """Look at the saved names that no rank loaded."""

    def keys(self) -> Iterator[str]:
        """Names that are this rank's, so that the same object on another does not get them."""
        return keys_within(self.name, self.state)

    def examples(self) -> list[Any]:
        """Things whose classes saved values may have."""
        return [self.state, *getattr(self.thing, "__dict__", {}).values()]
