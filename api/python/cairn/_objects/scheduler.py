"""Schedulers, which keep a list with an item for each of their optimizer's groups. Where the groups
are now in another order, so must those lists be, or the groups would swap their rates."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .._names import quoted
from .groups import reordered
from .kind import Object
from .parameters import is_optimizer

if TYPE_CHECKING:
    from .._planning.plan import Plan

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


def match_schedulers(plan: Plan) -> None:
    """Once all optimizers are planned, tell each scheduler where its groups were, or refuse."""
    schedulers = [view for view in plan.capture.objects.values() if isinstance(view, Scheduler)]
    for name, owner, match, saved_groups in plan.optimizers:
        sources = [numbers[0] for numbers in match.sources if numbers]
        own = [each for each in schedulers if each.schedules(getattr(owner, "thing", None))]
        was_scheduled = any("initial_lr" in group.settings for group in saved_groups)
        if sources != sorted(sources) and (own or was_scheduled):
            unknown = [each.name for each in own if not _is_torchs(each.thing)]
            if unknown or not own or len(sources) < len(match.sources):
                raise reordered(name, quoted(unknown[0]) if unknown else "its scheduler")
        for scheduler in own if len(sources) == len(match.sources) else ():
            scheduler.follow(sources, len(saved_groups))


class Scheduler(Object):
    _sources: list[int] | None = None
    _saved_count = 0

    @staticmethod
    def accepts(thing: Any) -> bool:
        return is_optimizer(getattr(thing, "optimizer", None))

    def schedules(self, optimizer: Any) -> bool:
        own = getattr(self.thing.optimizer, "param_groups", [])
        return own is getattr(optimizer, "param_groups", None)

    def follow(self, sources: list[int], saved_count: int) -> None:
        """Each group comes from that one of `saved_count` saved groups."""
        if _is_torchs(self.thing):
            self._sources, self._saved_count = sources, saved_count

    def load(self, name: str, state: Any) -> None:
        super().load(name, self._reordered(state) if self._sources else state)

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
