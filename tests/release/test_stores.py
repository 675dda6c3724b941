"""This release opens, resumes and extends what 0.1.0 stores, and 0.1.0 refuses what it stores.

tests/fixtures/upgrade_archive.c kills the upgrade at every step.
"""

import json
import shutil
from pathlib import Path

from releases import NEW, OLD, ReleaseCase, main

from support import noise, snapshot, write

JOB = Path(__file__).absolute().with_name("job.py")
ARCHIVED = {"archive": "archive", "archive_every": 2}


class JobCase(ReleaseCase):
    def job(self, release, directory, *actions, **options):
        """The iteration that the job resumed at."""
        return int(self.python(release, JOB, directory, json.dumps(options), *actions).stdout)

    def with_data(self, *store):
        self.command(NEW, "verify", *store)
        return sorted(each["iteration"] for each in self.log(NEW, *store) if each["has_data"])


class OldStores(JobCase):
    def test_reading_shows_the_same_and_changes_nothing(self):
        self.job(OLD, "run", 1, 2, 3, 4, "rollback:3", 5, compress=True, **ARCHIVED)
        self.command(OLD, "tag", "run", 2, "good")
        self.command(OLD, "note", "run", 3, "a note")
        self.command(OLD, "prune", "run", "--keep-last", 2, "--remember")
        before = snapshot(".")
        for store in ("run", "archive"):
            for verb, *words in (["log", "--all"], ["show"], ["status"], ["rules"], ["verify"]):
                old, new = (
                    self.command(each, verb, store, *words, "--json") for each in (OLD, NEW)
                )
                self.assert_includes(json.loads(new.stdout), json.loads(old.stdout), [store, verb])
            self.assertEqual(self.job(NEW, store), self.job(OLD, store))
        self.assertEqual(self.job(NEW, "run", archive="archive"), 5)
        self.assertEqual(self.job(NEW, "empty", archive="archive"), 3)
        self.assertTrue(snapshot(".") == before)

    def test_a_store_is_extended_under_its_own_retention(self):
        self.job(OLD, "run", 1, 2, 3, keep_last=2)
        self.command(OLD, "tag", "run", 2, "good")
        self.assertEqual(self.job(NEW, "run", 4, 5), 3)
        self.assertEqual(self.with_data("run"), [2, 4, 5])
        self.assertEqual(self.job(NEW, "run", "rollback:good", 6), 5)
        self.assertEqual(self.job(NEW, "run"), 6)

    def test_a_store_of_several_directories_is_extended_after_losing_one(self):
        self.job(OLD, "a", 1, 2, directories=["b", "c"])
        shutil.rmtree("b")
        self.assertEqual(self.job(NEW, "c", 3, directories=["a", "d"]), 2)
        shutil.rmtree("a")
        self.command(NEW, "repair", "c", "--dir", "d")
        self.assertEqual(self.with_data("c", "--dir", "d"), [1, 2, 3])

    def test_nodes_that_are_ahead_of_their_archive_win(self):
        self.job(OLD, "a", 1, 2, 3, **ARCHIVED)
        self.assertEqual(self.job(NEW, "a", 4, 5, **ARCHIVED), 3)
        self.assertEqual(self.with_data("archive"), [2, 4])
        self.assertEqual(self.job(NEW, "b", **ARCHIVED), 4)

    def test_nodes_that_are_behind_their_archive_lose(self):
        self.job(OLD, "a", 1, 2, 3, **ARCHIVED)
        self.assertEqual(self.job(OLD, "b", 30, 40, **ARCHIVED), 2)
        self.assertEqual(self.job(NEW, "a", 50, archive="archive", archive_every=1), 40)
        self.assertEqual(self.job(NEW, "b", **ARCHIVED), 50)

    def test_empty_nodes_resume_from_the_archive_and_extend_it(self):
        self.job(OLD, "a", 1, 2, 3, **ARCHIVED)
        self.assertEqual(self.job(NEW, "b", 30, archive="archive", archive_every=1), 2)
        self.assertEqual(self.with_data("archive"), [2, 30])
        self.assertEqual(self.job(NEW, "a", **ARCHIVED), 30)

    def test_an_archive_made_from_the_shell_is_extended_from_the_shell(self):
        self.job(OLD, "run", 1, 2)
        self.command(OLD, "archive", "run", "latest", "-o", "archive")
        self.job(NEW, "run", 3, 4)
        self.command(NEW, "archive", "run", "latest", "-o", "archive")
        self.assertEqual(self.with_data("archive"), [2, 4])
        self.assertEqual(self.job(NEW, "archive", 5), 4)


class DocumentedHabits(JobCase):
    """What the manual of 0.1.0 said of archives holds for both releases, and across an upgrade."""

    def under_each(self, scenario):
        for first, second in ((OLD, OLD), (OLD, NEW), (NEW, NEW)):
            with self.subTest(first=first.build, second=second.build):
                self.setUp()
                scenario(first, second)

    def test_a_rollback_from_the_shell_is_archived_by_the_verb_archive(self):
        def scenario(first, second):
            self.job(first, "a", 1, 2, 3, 4, **ARCHIVED)
            self.command(second, "rollback", "a", 3)
            self.command(second, "archive", "a", "-o", "archive")
            self.assertEqual([self.job(second, each, **ARCHIVED) for each in "ab"], [3, 3])

        self.under_each(scenario)

    def test_a_rollback_from_the_shell_holds_on_the_same_nodes(self):
        def scenario(first, second):
            self.job(first, "a", 1, 2, 3, 4, **ARCHIVED)
            self.command(second, "rollback", "a", 3)
            self.assertEqual(self.job(second, "a", 5, 6, **ARCHIVED), 3)
            self.assertEqual(self.job(second, "b", **ARCHIVED), 6)

        self.under_each(scenario)

    def test_a_jobs_rollback_is_archived(self):
        def scenario(first, second):
            self.job(first, "a", 1, 2, 3, 4, **ARCHIVED)
            self.job(second, "a", "rollback:1", **ARCHIVED)
            self.assertEqual(self.job(second, "b", **ARCHIVED), 1)

        self.under_each(scenario)

    def test_the_batch_script_gathers_the_last_version_of_each_allocation(self):
        def scenario(first, second):
            for release, node, resumed in ((first, "a", 0), (second, "b", 2), (second, "a", 4)):
                saves = resumed + 1, resumed + 2
                self.assertEqual(self.job(release, node, *saves, archive="archive"), resumed)
                self.command(release, "archive", node, "latest", "-o", "archive")
            self.assertEqual(self.job(second, "archive"), 6)

        self.under_each(scenario)

    def test_any_store_serves_as_an_archive_that_is_only_read(self):
        def scenario(first, second):
            self.job(first, "pretrained", 1, 2)
            before = snapshot("pretrained")
            self.assertEqual(self.job(second, "tuned", 3, archive="pretrained"), 2)
            self.assertEqual(self.job(second, "tuned", 4, archive="pretrained"), 3)
            self.assertEqual(self.job(second, "tuned"), 4)
            self.assertTrue(snapshot("pretrained") == before)

        self.under_each(scenario)

    def test_the_retention_of_the_nodes_does_not_prune_the_archive(self):
        def scenario(first, second):
            self.job(first, "a", 1, 2, 3, 4, keep_last=1, **ARCHIVED)
            self.job(second, "a", 5, 6, keep_last=1, **ARCHIVED)
            self.assertEqual(self.with_data("archive"), [2, 4, 6])
            self.command(second, "prune", "archive", "--keep-last", 1)
            self.assertEqual(self.with_data("archive"), [6])

        self.under_each(scenario)

    def test_several_stores_can_each_keep_an_older_version(self):
        def scenario(first, second):
            self.job(first, "run", 1, 2, 3)
            self.command(first, "archive", "run", 1, "-o", "early")
            self.command(second, "archive", "run", 2, "-o", "late")
            self.assertEqual(self.job(second, "run", 4), 3)
            self.assertEqual(self.job(second, "early", 20), 1)
            self.assertEqual([self.job(second, each) for each in ("early", "late")], [20, 2])

        self.under_each(scenario)


class Refusal(JobCase):
    def assert_refused(self, store):
        file = write("model.safetensors", {"w": noise("F32", 4)})
        self.job(OLD, "old", 1)
        verbs = [
            *(["log"], ["show"], ["status"], ["verify"], ["repair"], ["rules", "--reset"]),
            *(["diff", 2, 2], ["rollback", 2], ["tag", 2, "t"], ["untag", "t"], ["note", 2, "n"]),
            *(["prune", "--keep-last", 1], ["repair", "--keep", store], ["archive", "-o", "copy"]),
            *(["import", file, "--iteration", 9], ["export", "-o", "output.safetensors"]),
        ]
        commands = [[verb, store, *words] for verb, *words in verbs]
        commands += [["archive", "old", "-o", store], ["repair", "old", "--dir", store]]
        jobs = [(store, {}), ("empty", {"archive": store, "archive_every": 1})]

        before = snapshot(store)
        for words in commands:
            self.assertRegex(self.command(OLD, *words, status=1).stderr, "format 2", words)
        for directory, options in jobs:
            result = self.python(OLD, JOB, directory, json.dumps(options), 9, status=1)
            self.assertRegex(result.stderr, "UnsupportedError: .*format 2")
        self.assertTrue(snapshot(store) == before)

    def test_a_new_store(self):
        self.job(NEW, "run", 1, 2)
        self.assert_refused("run")

    def test_a_new_archive(self):
        self.job(NEW, "run", 1, 2, **ARCHIVED)
        self.assert_refused("archive")

    def test_a_store_that_a_tag_upgraded(self):
        self.job(OLD, "run", 1, 2)
        self.command(NEW, "tag", "run", 1, "t")
        self.assert_refused("run")

    def test_an_archive_that_a_job_upgraded(self):
        self.job(OLD, "run", 1, 2, **ARCHIVED)
        self.job(NEW, "run", 3, **ARCHIVED)
        self.assert_refused("archive")


if __name__ == "__main__":
    main()
