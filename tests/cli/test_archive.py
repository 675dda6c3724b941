"""An operator's work on a store that has an archive, and on a fork that needs a person."""

import os
import re
import shutil
import unittest
from pathlib import Path

from support import CAIRN, Case, floats

ARCHIVE = "--archive", "archive"


class Archive(Case):
    def setUp(self):
        super().setUp()
        for iteration in 1, 2, 3:
            self.save(iteration, {"w": floats(iteration)})
        self.cairn("archive", "store", "-o", "archive")

    def test_a_rollback_with_the_archive_named_reaches_it(self):
        self.cairn("rollback", "store", 1, *ARCHIVE)
        self.assertEqual(self.exported(store="archive"), {"w": floats(1)})

    def test_a_rollback_on_the_login_node_is_obeyed_on_the_old_nodes(self):
        self.cairn("rollback", "archive", 2)
        self.assertEqual(self.exported(*ARCHIVE), {"w": floats(2)})

    def test_a_change_without_the_archive_warns(self):
        self.assertEqual(self.cairn("tag", "store", 1, "first", *ARCHIVE).stderr, "")
        self.assertIn("--archive", self.cairn("rollback", "store", 2).stderr)

    def test_a_tag_and_its_removal_on_the_login_node_reach_the_nodes(self):
        self.cairn("tag", "archive", 2, "good")
        self.cairn("note", "store", 3, "stores the merged history", *ARCHIVE)
        self.assertEqual(self.exported("good"), {"w": floats(2)})
        self.cairn("untag", "archive", "good")
        self.cairn("note", "store", 3, "merges again", *ARCHIVE)
        for store in "store", "archive":
            self.fails("show", store, "good", saying="good")

    def test_pruning_the_archive_leaves_the_nodes_alone(self):
        self.cairn("prune", "archive", "--keep-last", 1)
        self.fails("export", "archive", 1, "-o", "gone", saying="pruned")
        self.assertEqual(self.exported(1, *ARCHIVE), {"w": floats(1)})


class Fork(Case):
    def test_the_message_names_both_sides_and_its_command_works_as_printed(self):
        other = "it's a copy"
        self.save(1, {"w": floats(1)}, "--dir", other)
        shutil.move(other, "away")
        self.cairn("repair", "store")
        self.save(20, {"w": floats(20)})
        shutil.move("away", other)
        self.cairn("repair", other)
        self.save(30, {"w": floats(30)}, "--note", "only here", store=other)

        message = self.cairn("log", "store", "--dir", other, status=1).stderr
        self.assertRegex(message, r"iteration 20 \(@2\) in \S*/store ")
        self.assertRegex(message, rf"iteration 30 \(@2\) in \S*/{other} ")
        first = int(re.search(r"iteration (\d+)", message)[1])
        command = re.search(r"run `(.*)`", message)[1]
        path = f"{Path(CAIRN).parent}:{os.environ['PATH']}"
        self.execute(["sh", "-c", command], env={"PATH": path})

        self.assertEqual(self.exported("--dir", other), {"w": floats(first)})
        self.assertEqual(self.exported("@3", "--dir", other), {"w": floats(50 - first)})
        self.assertIn("only here", self.cairn("log", "store", "--all").stdout)


if __name__ == "__main__":
    unittest.main()
