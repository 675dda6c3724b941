"""Rebuilding a saved container: which keys it gets, how they are spelt, and of what type it is."""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .. import _containers, _versions
from .._containers import TextKeys
from .._errors import MismatchError
from .._names import VERSIONS_MARK, join, usual_order
from .saved import Entry

if TYPE_CHECKING:
    from .place import Finish, Place
    from .plan import Plan


def container(
    plan: Plan, name: str, saved: Any, template: Any, place: Place, is_complete: bool
) -> Finish:
    """`saved` is the outline, or None where there are only the names below `name`."""
    own, everyones = plan.reader.variants(saved)
    outline = everyones[0] if own is None else own
    old = _containers.parts(template) or {}
    if _containers.is_sequence(outline):
        parts = {i: plan.thing(join(name, i), old.get(i), place) for i in range(len(outline))}
        metadata = {}
    else:
        old = {} if _containers.is_sequence(template) else old
        keys = [key for form in everyones for key in _containers.parts(form) or ()]
        if len(everyones) > 1 and own is not None and place.owner:
            # An object gets what its own rank saved, and of the rest only what it has now.
            keys = [*(_containers.parts(own) or ()), *(key for key in keys if key in old)]
        parts = _Mapping(plan, name, outline, old, place, is_complete).parts(keys)
        metadata = _metadata(plan, name, outline, template)
        outline = _model(outline, template, has_metadata=bool(metadata))

    def finish() -> Any:
        new = _containers.like(outline, {key: done() for key, done in parts.items()})
        new = plan.deliver(template, new, place)
        if metadata and isinstance(new, OrderedDict):
            new._metadata = OrderedDict(metadata)  # type: ignore[attr-defined]
        return new

    return finish


def leftovers(plan: Plan, name: str, place: Place) -> dict[str, Finish]:
    """Plan for all below `name` that nothing has taken, by the rest of the name."""
    parts = {}
    below = plan.saved.below(name)
    # A container comes before its parts, and takes them.
    for key in usual_order(key for key, entry in below.items() if entry.name not in plan.taken):
        path = join(name, key)
        if below[key].name in plan.taken or plan.buffers.has(path):
            continue
        if place.owner and path in plan.keys_in_use:
            plan.take(path)
        else:
            parts[key] = plan.rebuild(path, None, place)
    return parts


def _metadata(plan: Plan, name: str, outline: Any, template: Any) -> dict[str, Any]:
    if not any(isinstance(each, OrderedDict) for each in (outline, template)) and (
        outline is not None or template is not None or not name
    ):
        return {}
    saved = _versions.unpack(plan.reader.marks(name, VERSIONS_MARK))
    return {**_containers.metadata(template), **saved}


def _model(outline: Any, template: Any, *, has_metadata: bool) -> Any:
    """A container of the type to build: the saved one, where that is known."""
    is_known = outline is not None and type(outline) is not TextKeys
    if isinstance(template, Mapping):
        # A mapping of a type that cannot be saved has a dict for its outline.
        stands_in = type(outline) is dict and not _containers.is_storable_mapping(template)
        return outline if is_known and not stands_in else template
    return outline if is_known else OrderedDict() if has_metadata else {}


class _Mapping:
    """Chooses the parts of a mapping or record. Keys are compared as text, as they are in names."""

    def __init__(
        self,
        plan: Plan,
        name: str,
        outline: Any,
        old: Mapping[Any, Any],
        place: Place,
        is_complete: bool,
    ) -> None:
        self._plan, self._name, self._old, self._place = plan, name, old, place
        self._old_keys = {str(key): key for key in old}
        self._has_text_keys = type(outline) is TextKeys
        self._is_complete = is_complete
        self._is_open = bool(plan.options.renames) or not is_complete
        """There may be saved names below the container that its outline does not list."""

    def parts(self, saved_keys: list[Any]) -> dict[Any, Finish]:
        plan, saved = self._plan, {str(key): key for key in saved_keys}
        respelt = {text for text in self._old_keys.keys() - saved if self._is_respelt(text, saved)}
        texts, found = list({**saved, **self._old_keys}), {}
        # Other spellings go first, and take their saved keys. Then the longest, so that "a" does
        # not take its sibling "a.b" for a part of itself.
        for text in sorted(texts, key=lambda text: (text not in respelt, -len(text))):
            path = join(self._name, text)
            if text not in self._old_keys:
                found[text] = self._gained(path)
            elif text in saved or text in respelt or (self._is_open and self._is_untaken(path)):
                found[text] = plan.thing(path, self._old[self._old_keys[text]], self._place)
            else:
                found[text] = self._unsaved(path, self._old[self._old_keys[text]])
        parts = {self._key(text, saved): done for text in texts if (done := found[text])}
        return parts | leftovers(plan, self._name, self._place) if self._is_open else parts

    def _is_respelt(self, text: str, saved: dict[str, Any]) -> bool:
        """Whether the rewrite table matches a key of the template with a saved name, other than
        that of a part of another key."""
        entry = self._plan.saved.find(join(self._name, text))
        if entry is None or self._is_open:
            return entry is not None
        own = self._plan.saved.find(self._name)
        start = join(own.name if own else "", "")
        return not entry.name.startswith(start) or entry.name.removeprefix(start) in saved

    def _is_untaken(self, path: str) -> bool:
        found = self._plan.saved.look_up(path)
        entries = [found] if isinstance(found, Entry) else found.values()
        return any(entry.name not in self._plan.taken for entry in entries)

    def _gained(self, path: str) -> Finish | None:
        """For a saved key that the template does not have."""
        plan = self._plan
        if self._place.owner and path in plan.keys_in_use:
            plan.take(path)  # It belongs to another stage of a pipeline now.
            return None
        return plan.rebuild(path, None, self._place) if self._is_untaken(path) else None

    def _unsaved(self, path: str, old: Any) -> Finish | None:
        """For a key of the template that was not saved."""
        plan, place = self._plan, self._place
        if self._has_text_keys and isinstance(old, Mapping) and not old:
            return lambda: old
        if place.keeps_no_keys:
            return None
        # Without a complete outline, the key may have been left out by whatever wrote the store.
        has_tensors = not (place.per_rank or plan.capture.is_value(old))
        if self._has_text_keys or (has_tensors and not self._is_complete):
            return plan.thing(path, old, place)
        if has_tensors or plan.options.allow_missing:
            plan.missing += [name for name, _ in plan.capture.leaves(old, path)] or [path]
        return (lambda: old) if plan.options.allow_missing else None

    def _key(self, text: str, saved: dict[str, Any]) -> Any:
        if not self._has_text_keys:
            return saved[text] if text in saved else self._old_keys[text]
        if text in self._old_keys:
            return self._old_keys[text]
        types = set(map(type, self._old))
        is_number = re.fullmatch(r"-?\d+", text) is not None
        if is_number and types == {int}:
            return int(text)
        if self._place.owner and types != {str} and (types or is_number):
            raise MismatchError(
                f'cannot load "{join(self._name, text)}": DCP keeps keys only as text, and the '
                "state being loaded does not show this one's type; give it that key first"
            )
        return text
