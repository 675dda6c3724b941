"""torch's modules.

Parameters and buffers are filled in place, and must have the saved shapes. A submodule that has
loading code of its own is treated as `torch.load` would treat it: it is given what was saved under
its name, in new memory, and judges for itself whatever is missing or added, and any buffer's shape.
"""

from __future__ import annotations

import copy
import functools
import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from .. import _containers, _tensors, _versions
from .._errors import MismatchError
from .._names import VERSIONS_MARK, ancestors, is_instance, join, quoted
from .._planning.rebuilding import leftovers
from .._tensors import DTENSOR, PLAIN
from .._tensors.lazy import is_lazy
from .kind import MODULES, Object, calling, keys_within
from .submodules import LoadingCode, Submodules, find_loading_code, overrides

if TYPE_CHECKING:
    from .._capture import Capture
    from .._planning.place import Finish, Place
    from .._planning.plan import Plan
    from .._saving import Saver, Scope

_EXTRA_STATE = "_extra_state"


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(f'"{name}"' for name in names[:3]) + more


class Module(Object):
    stage = MODULES

    @staticmethod
    def accepts(thing: Any) -> bool:
        return is_instance(thing, "torch.nn", "Module")

    def get_state(self, capture: Capture) -> Any:
        state = self.thing.state_dict()
        # Only now, since that call makes FSDP2 put its sharded parameters back.
        self.submodules = Submodules(self.thing)
        self._rejected: list[str] = []
        return state

    @functools.cached_property
    def code(self) -> LoadingCode:
        return find_loading_code(self.thing)

    def is_judged(self, key: str) -> bool:
        judges = self.code.judges
        return bool(judges) and not judges.isdisjoint(("", *ancestors(key)))

    def keys(self) -> Iterator[str]:
        for key, part in self.state.items():
            if self.is_judged(key) or key.endswith(_EXTRA_STATE):
                yield (path := join(self.name, self.submodules.bare(key)))
                yield from keys_within(path, part)

    def examples(self) -> list[Any]:
        wrappers = (part for part in self.state.values() if _tensors.kind_of(part) is not PLAIN)
        owners = (
            self.submodules.owner(key)[0].module for key in self.state if key.endswith(_EXTRA_STATE)
        )
        return [*wrappers, *(vars(owner) for owner in owners if owner is not None)]

    def save(self, saver: Saver, name: str, scope: Scope) -> None:
        submodules, start, buffers = self.submodules, join(name, ""), scope.buffer()
        for key, part in self.state.items():
            (module, _, prefix), last = submodules.owner(key)
            path, kind = f"{start}{prefix}{last}", _tensors.kind_of(part)
            within = buffers if module is not None and last in module._buffers else scope
            if kind is PLAIN and last != _EXTRA_STATE:
                saver.add_tensor(path, part, PLAIN, within)  # It is copied, so it needs no marks.
            else:
                saver.add(path, part, within)
        if metadata := _containers.metadata(self.state):
            # A wrapper has the same bare path as what it wraps, and comes first.
            bare = {submodules.find(path).bare: entry for path, entry in metadata.items()}
            saver.add_mark(name, VERSIONS_MARK, _versions.pack(bare.items()), scope)

    def plan(self, plan: Plan, name: str, place: Place) -> Callable[[], None]:
        loader = _Loader(self, plan, name, place)
        if self.code.only_copies and not loader.parts:
            return lambda: None
        return lambda: self._load(plan, name, loader)

    def _load(self, plan: Plan, name: str, loader: _Loader) -> None:
        state = loader.state_dict()
        # A state dict may hold only a part of the module, such as its adapters, so the keys are
        # checked below. An override that is not given every key is left to check them itself.
        method = self.thing.load_state_dict
        checks_itself = overrides(self.thing, "load_state_dict") and (
            loader.withheld or "strict" not in inspect.signature(method).parameters
        )
        with calling("load_state_dict", name):
            outcome = method(state) if checks_itself else method(state, strict=False)
        missing = [key for key in getattr(outcome, "missing_keys", ()) if key in self.state]
        unexpected = list(getattr(outcome, "unexpected_keys", ()))
        lost = [key for key in unexpected if key in self.state and not self._is_live(state[key])]
        if failed := lost or (not plan.options.allow_missing and missing):
            why = "did not accept" if lost else "found nothing saved for"
            raise MismatchError(
                f"the state's buffers have changed, and load_state_dict() of {quoted(name)} {why} "
                f"{_listed(failed)}; give it a load hook that does"
            )
        plan.missing += [loader.path(key) for key in missing]
        self._rejected = [loader.path(key) for key in unexpected if key not in self.state]

    def _is_live(self, tensor: Any) -> bool:
        """Whether it is the module's own memory under another key, which the load has filled."""
        return _tensors.identity(tensor) in self._identities

    @functools.cached_property
    def _identities(self) -> set[object]:
        return {
            _tensors.identity(each) for each in (*self.thing.parameters(), *self.thing.buffers())
        }

    def warn_of_unused(self, plan: Plan, name: str, unused: set[str]) -> None:
        """Loading some of the state's objects is usual. Loading a part of one is likely a slip."""
        entries = plan.saved.below(name).values() if unused else ()
        left = [
            each.name for each in entries if each.name in unused and (name or not each.is_value)
        ]
        if left := sorted(left + self._rejected):
            plan.warnings.append(f"saved, but not in state_dict() and not loaded: {_listed(left)}")


class _Loader:
    """Plans the load of one module, and then makes its state dict."""

    def __init__(self, view: Module, plan: Plan, name: str, place: Place) -> None:
        self._view, self._plan, self._name, self._place = view, plan, name, place
        self._start = join(name, "")
        self.parts: dict[str, Finish] = {}
        """For the keys that are not simply filled in place."""
        self.withheld: list[str] = []
        """Keys that were not saved, which loading code may yet make from others."""
        self._values = {entry.name for entry in plan.saved.values}
        twins = self._unsaved_twins()
        for key, part in view.state.items():
            if key not in twins:
                self._plan_key(key, part)
        for key, twin in twins.items():
            self.parts[key] = self.parts.get(twin, functools.partial(view.state.get, twin))
        if view.code.judges:
            self._plan_added_keys()
        self._metadata = self._saved_metadata()

    def path(self, key: str) -> str:
        return self._start + self._view.submodules.bare(key)

    def state_dict(self) -> Any:
        # torch skips the copy of a tensor onto itself.
        state = OrderedDict(self._view.state)
        state.update({key: finish() for key, finish in self.parts.items()})
        for key in self.withheld:
            del state[key]
        state._metadata = self._metadata  # type: ignore[attr-defined]
        return state

    def _unsaved_twins(self) -> dict[str, str]:
        """For each key of a tied tensor that was not saved, one that was."""
        families: dict[object, list[str]] = {}
        for key in _tensors.maybe_tied(self._view.state):
            families.setdefault(_tensors.identity(self._view.state[key]), []).append(key)
        twins: dict[str, str] = {}
        for keys in families.values():
            saved = [key for key in keys if len(keys) == 1 or self._plan.has(self.path(key))]
            twins |= {key: saved[0] for key in keys if saved and key not in saved}
        return twins

    def _plan_key(self, key: str, part: Any) -> None:
        plan, path, kind = self._plan, self.path(key), _tensors.kind_of(part)
        is_judged = self._view.is_judged(key)
        if is_judged and not plan.has(path) and self._may_withhold():
            self.withheld.append(key)
        elif kind is None or key.endswith(_EXTRA_STATE):
            self.parts[key] = plan.thing(path, part, self._place)
        elif not kind.is_filled_directly(part) or path in self._values:
            self.parts[key] = self._composite(key, part, is_judged)
        elif is_judged:
            self.parts[key] = self._judged(key, part)
        else:
            plan.fill(path, part)

    def _may_withhold(self) -> bool:
        """An override of load_state_dict() cannot be asked to allow missing keys."""
        is_override = overrides(self._view.thing, "load_state_dict")
        return self._has_anything and not (is_override and self._plan.options.allow_missing)

    @functools.cached_property
    def _has_anything(self) -> bool:
        return bool(self._plan.saved.below(self._name))

    def _composite(self, key: str, tensor: Any, is_judged: bool) -> Finish:
        plan, path = self._plan, self.path(key)
        entry = plan.saved.find(path)
        if is_lazy(tensor) and entry and not entry.is_value:
            # With the module's dtype, so that another is refused or cast as usual.
            dtype = str(tensor.dtype).removeprefix("torch.")
            return plan.fill(path, PLAIN.allocate(dtype, entry.shape, {}, None))
        if is_judged and not self._view.submodules.is_parameter(key):
            return plan.rebuild(path, tensor, self._place)
        return plan.rebuild_same_shape(path, tensor, self._place)

    def _judged(self, key: str, tensor: Any) -> Finish:
        """New memory, since loading code may read the present values or move the saved ones."""
        import torch

        plan, path, kind = self._plan, self.path(key), _tensors.kind_of(tensor)
        entry = plan.saved.find(path)
        if entry is None or kind not in (PLAIN, DTENSOR) or tensor.is_meta:
            return plan.fill(path, tensor)
        if kind is DTENSOR:
            return plan.fill(path, torch.empty_like(tensor))
        plan.buffers.hold(PLAIN.address(tensor))
        if entry.shape != tensor.shape and not self._view.submodules.is_parameter(key):
            return plan.rebuild(path, tensor, self._place)
        return plan.fill(path, torch.empty_like(tensor, device="cpu"))

    def _plan_added_keys(self) -> None:
        """Give loading code the saved keys that the module does not have now."""
        for key in self._view.state:
            if key not in self.withheld:
                self._plan.take(self.path(key))
        for prefix in sorted(self._view.code.judges):
            bare = self._view.submodules.find(prefix).bare
            name = join(self._name, bare) if bare else self._name
            added = leftovers(self._plan, name, self._place)
            self.parts |= {join(prefix, key): finish for key, finish in added.items()}

    def _saved_metadata(self) -> Any:
        """The saved version of each submodule, or its present one where that is not known."""
        present = _containers.metadata(self._view.state)
        if not self._view.code.judges:
            return present or None
        saved = _versions.unpack(self._plan.reader.marks(self._name, VERSIONS_MARK))
        find = self._view.submodules.find
        return OrderedDict(
            (path, copy.copy(saved.get(find(path).bare, saved.get(path, entry))))
            for path, entry in present.items()
        )
