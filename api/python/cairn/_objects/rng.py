"""`cairn.RNG`, which unlike other per-rank state is only a warning when the rank count changes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import _capi
from .._errors import MismatchError
from .._markers import RNG
from .kind import GENERATORS, Object

if TYPE_CHECKING:
    from .._planning.place import Place
    from .._planning.plan import Plan


class Generators(Object):
    stage = GENERATORS

    @staticmethod
    def accepts(thing: Any) -> bool:
        return isinstance(thing, RNG)

    def plan(self, plan: Plan, name: str, place: Place) -> Callable[[], None] | None:
        if plan.saved.source_rank is None and plan.has(name):
            plan.skip(name)
            if plan.options.per_rank == _capi.PER_RANK_OWN:
                plan.warnings.append(f'"{name}" was not loaded: {plan.rank_change()}')
            return None
        if isinstance(saved := plan.reader.preview(name), dict):
            try:
                self.thing._pair_up(saved)
            except MismatchError as error:
                raise MismatchError(f'cannot load "{name}": {error}') from None
        return super().plan(plan, name, place)
