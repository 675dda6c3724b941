"""Schedulers, which keep a list with an item for each of their optimizer's groups. Where the groups
are now in another order, so must those lists be, or the groups would swap their rates."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._errors import MismatchError
from .._names import quoted
from .kind import Object
from .optimizer import Optimizer
from .parameters import is_optimizer

if TYPE_CHECKING:
    from .._plan import Plan

# The lists that torch's own schedulers have.
_BY_GROUP = (
    "base_lrs",
    "_last_lr",
    "min_lrs",
    "max_lrs",
    "lr_lambdas",
    "base_momentums",
    "max_momentums",
)


def _is_torchs(scheduler: Any) -> bool:
    inner = getattr(scheduler, "_schedulers", ())
    return type(scheduler).__module__.startswith("torch.optim") and all(map(_is_torchs, inner))


class Scheduler(Object):
    _sources: list[int] | None = None
    _saved_count = 0

    @staticmethod
    def accepts(thing: Any) -> bool:
        return is_optimizer(getattr(thing, "optimizer", None))

    def check(self, plan: Plan, name: str) -> None:
        groups = getattr(self.thing.optimizer, "param_groups", None)
        for view in plan.capture.objects.values():
            if isinstance(view, Optimizer) and view.described and view.thing.param_groups is groups:
                sources = view.described.match.sources
                self._sources = [own[0] for own in sources] if all(sources) else None
                self._saved_count = view.described.saved_count
        if self._sources and self._sources != sorted(self._sources) and not _is_torchs(self.thing):
            raise MismatchError(
                f"cannot load {quoted(name)}: its optimizer's groups are in another order than at "
                "the save, and it may go by their positions; list them as they were"
            )

    def load(self, name: str, state: Any) -> None:
        is_reordered = self._sources and _is_torchs(self.thing)
        super().load(name, self._reordered(state) if is_reordered else state)

    def _reordered(self, state: dict[str, Any]) -> dict[str, Any]:
        changed = {key: self._pick(state[key]) for key in _BY_GROUP if type(state.get(key)) is list}
        if "_schedulers" in state:
            changed["_schedulers"] = [self._reordered(each) for each in state["_schedulers"]]
        return state | changed

    def _pick(self, items: list[Any]) -> list[Any]:
        sources = self._sources or []
        if len(items) == self._saved_count:
            return [items[number] for number in sources]
        if len(items) == len(sources):  # The groups of one stage of a pipeline.
            return [items[sorted(sources).index(number)] for number in sources]
        return items
