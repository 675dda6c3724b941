"""Which version each checkpoint's name stands for.

A checkpoint's version has the tag "path/NAME" until the trainer deletes it, and its note keeps the
names that it was saved under.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from urllib.parse import quote, unquote

from ._results import Version
from ._store import Store

_TAG = "path/"


def tag_of(name: str) -> str:
    return _TAG + quote(name, safe="/=+,")


def _names_in(tags: Iterable[str]) -> list[str]:
    return [unquote(tag.removeprefix(_TAG)) for tag in tags if tag.startswith(_TAG)]


class Names:
    """The checkpoints of a store, as of its last collective call."""

    def __init__(self, store: Store) -> None:
        history = store.history(all=True)
        # A save moves the head, so only a rollback or stale nodes leave versions that are newer.
        newer = list(itertools.takewhile(lambda version: not version.is_head, history))
        left_behind = [version for version in newer if not version.detached]
        history = history[len(newer) :]

        self.abandoned = {name: each for each in left_behind for name in _names_in(each.tags)}
        """The names that versions which were left behind still have."""
        tagged = (version for version in history if _names_in(version.tags))
        lost = itertools.takewhile(lambda version: not version.has_data, tagged)
        self.lost = [name for version in lost for name in _names_in(version.tags)]
        """The checkpoints that have no data and are newer than all that have."""

        kept = [version for version in history if version.has_data]
        found = {name: version for version in kept for name in _names_in(version.tags)}
        # The version to resume from gets its names back if the trainer has deleted it since, and a
        # name such as "last.ckpt" goes back to the newest version that had it.
        for age, version in enumerate(each for each in kept if each.on_line):
            for name in _names_in((version.note or "").split()):
                if name in self.abandoned or (age == 0 and (left_behind or self.lost)):
                    found.setdefault(name, version)
        self.versions: dict[str, Version] = dict(
            sorted(found.items(), key=lambda item: item[1].version)
        )
        """Oldest first."""

    def record(self, store: Store) -> None:
        """Make the store's tags agree, before a save makes the head the newest version again."""
        for name in sorted(self.abandoned.keys() - self.versions.keys()):
            store.untag(tag_of(name))
        for name, version in self.versions.items():
            if tag_of(name) not in version.tags:
                store.tag(version, tag_of(name), move=True)
