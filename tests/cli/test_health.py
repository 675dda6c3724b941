"""verify, repair and archive, and stores of several directories."""

import shutil
import unittest

from support import Case, flip_a_bit, floats, noise, snapshot

MODEL = {"w": noise("F32", 100_000)}
BOTH = "store", "--dir", "partner"


class Health(Case):
    def test_damage_is_named_read_around_and_repaired(self):
        self.save(1, MODEL, "--dir", "partner")
        self.assertIn("no faults", self.cairn("verify", *BOTH).stdout)
        damaged = flip_a_bit("store")
        self.assertIn(damaged.name, self.cairn("verify", *BOTH, status=1).stdout)
        faults = self.json("verify", *BOTH, "latest", status=1)["faults"]
        self.assertIn(("damaged", 1, "w"), [(f["kind"], f["version"], f["tensor"]) for f in faults])
        self.assert_same(self.exported("--dir", "partner"), MODEL)
        self.assertEqual(self.json("repair", *BOTH)["restored"], 1)
        self.cairn("verify", *BOTH)

    def test_a_loss_remains_a_failure(self):
        self.save(1, MODEL)
        flip_a_bit("store")
        self.assertRegex(self.cairn("repair", "store", status=1).stdout, "(?m)^lost ")

    def test_a_part_of_a_store_is_read_but_not_changed(self):
        self.save(1, MODEL, "--dir", "partner")
        self.save(2, MODEL, "--dir", "partner")
        before = snapshot("store")
        for verb, *words in (
            ("rollback", 1),
            ("tag", 1, "t"),
            ("prune", "--keep-last", 1),
            ("import", "input.safetensors", "--iteration", 3),
        ):
            self.fails(verb, "store", *words, saying="director")
        self.assertEqual(snapshot("store"), before)
        self.assert_same(self.exported(), MODEL)
        self.assertRegex(self.cairn("status", "store").stdout, "directories +2, 1 visible")

    def test_a_drained_directory_can_be_deleted(self):
        self.save(1, MODEL, "--dir", "partner", "--copies", 1)
        self.fails("drain", *BOTH, "--leaving", "elsewhere", saying="none of the store's")
        self.cairn("drain", *BOTH, "--leaving", "store")
        shutil.rmtree("store")
        self.cairn("status", "partner", "--check")
        self.assert_same(self.exported(store="partner"), MODEL)

    def test_repair_fills_a_replaced_directory(self):
        self.save(1, MODEL, "--dir", "partner")
        shutil.rmtree("store")
        self.cairn("repair", *BOTH)
        shutil.rmtree("partner")
        self.assert_same(self.exported(), MODEL)

    def test_repair_settles_diverged_histories(self):
        self.save(1, MODEL, "--dir", "partner")
        for number, directory in enumerate(["store", "partner"]):
            self.assertRegex(self.cairn("repair", directory).stderr, "warning: 1 of .* left out")
            self.save(2, {"w": floats(number)}, store=directory)
        self.fails("log", *BOTH, saying="--keep")
        self.cairn("repair", *BOTH, "--keep", "partner")
        self.assertEqual(self.exported("--dir", "partner"), {"w": floats(1)})

    def test_an_archive_is_a_store(self):
        self.save(1, MODEL)
        self.save(2, {"w": floats(2)})
        self.cairn("archive", "store", 1, "-o", "cold")
        self.assert_same(self.exported(store="cold"), MODEL)
        self.cairn("archive", "store", "-o", "cold")
        shutil.rmtree("store")
        self.cairn("verify", "cold")
        self.assertEqual(self.exported(store="cold"), {"w": floats(2)})


if __name__ == "__main__":
    unittest.main()
