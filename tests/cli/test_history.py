"""log, show, status, diff, rollback, tag, note, prune and rules."""

import math
import re
import unittest
from pathlib import Path

from support import Case, floats, noise, snapshot

UTF8 = {"LC_ALL": "C.UTF-8"}


class History(Case):
    def train(self, losses, first=100):
        for step, loss in enumerate(losses):
            tensors = {"module.w": floats(loss, 0), "mask": floats(0, -math.inf)}
            self.save(first + 100 * step, tensors, "--metric", f"loss={loss}")

    def iterations(self, *words):
        return [version["iteration"] for version in self.json("log", "store", *words)]

    def with_data(self):
        return [
            version["iteration"] for version in self.json("log", "store") if version["has_data"]
        ]

    def lines(self, *words, **options):
        return self.cairn(*words, **options).stdout.splitlines()


class Log(History):
    def test_json_is_newest_first(self):
        self.train([5, 0.25])
        found = [(v["version"], v["iteration"], v["metrics"]) for v in self.json("log", "store")]
        self.assertEqual(found, [(2, 200, {"loss": 0.25}), (1, 100, {"loss": 5})])

    def test_filters_combine(self):
        self.train([5, 4, 1, 3, 6])
        self.save(600, {"w": floats(1)})
        self.assertEqual(self.iterations("--from", 200, "--to", 400), [400, 300, 200])
        self.assertEqual(self.iterations("--metric", "loss", "-n", 2), [500, 400])
        self.assertEqual(self.iterations("--metric=loss", "--above=1", "--below=5"), [400, 200])
        self.assertEqual(self.iterations("--metric", "loss", "--above", "-1", "--to", 100), [100])
        self.assertEqual(self.iterations("--from", 700), [])

    def test_the_table_draws_branches_and_tags(self):
        self.train([5, 4, 3.25, 12.5])
        self.cairn("rollback", "store", "200")
        self.train([2], first=300)
        self.cairn("tag", "store", "@2", "base")
        self.cairn("note", "store", "@4", "spike\nmore")
        lines = self.lines("log", "store", "--all")
        saved = lines[0].index("SAVED")
        self.assertEqual(
            [line[:saved].rstrip() for line in lines],
            [
                "     VERSION  ITERATION   loss",
                "@         @5        300   2",
                "| *       @4        400  12.5",
                "|-*       @3        300   3.25",
                "*         @2        200   4",
                "*         @1        100   5",
            ],
        )
        remarks = [line[lines[0].index("STORED") + 8 :] for line in lines[1:]]
        self.assertEqual(remarks, ["(head)", "spike...", "", "(tag: base)", ""])

    def test_a_branch_newer_than_the_head_joins_where_it_began(self):
        self.train([3, 2])
        self.cairn("rollback", "store", "100")
        self.train([1], first=200)
        self.cairn("rollback", "store", "@2")
        graph = [line[:3] for line in self.lines("log", "store", "--all", env=UTF8)[1:]]
        self.assertEqual(graph, ["  ●", "◉ │", "●─╯"])

    def test_a_tensor_is_followed_under_any_spelling(self):
        self.train([3, 4])
        self.save(300, {"_orig_mod.w": floats(6, 8)})
        for name in "w", "module.w":
            trace = self.json("log", "store", "--tensor", name, "--from", 200)
            self.assertEqual([v["tensor"]["statistics"]["norm"] for v in trace], [10, 4])
        self.assertRegex(self.lines("log", "store", "--tensor", "w")[1], r"300 +_orig_mod.w .* 10$")
        self.fails("log", "store", "--tensor", "absent", saying='"absent"')

    def test_the_first_bad_version_is_named_and_a_mask_is_no_alarm(self):
        self.train([3, 2])
        self.assertEqual(self.json("log", "store", "--first-bad"), [])
        self.train([math.nan, math.nan], first=300)
        (bad,) = self.json("log", "store", "--first-bad")
        self.assertEqual(
            (bad["iteration"], [t["name"] for t in bad["tensors"]]), (300, ["module.w"])
        )
        self.assertRegex(
            self.cairn("log", "store", "--first-bad").stdout, "(?s)300.*module.w.*1 NaN"
        )
        self.assertEqual(self.json("log", "store", "--first-bad", "--tensor", "mask"), [])
        self.assertEqual(self.json("show", "store", "clean")["iteration"], 200)


class Chart(History):
    def test_points_stand_at_their_values(self):
        self.train([4, 0, 2, math.nan, 1])
        lines = self.lines("log", "store", "--plot", "loss", env={"COLUMNS": "45"})
        stars = {line[0]: line.index("*") - 3 for line in lines if "*" in line}
        self.assertEqual(stars, {"4": 0, "0": 10, "2": 20, "1": 40})
        self.assertEqual(lines[1], " " * 33 + "x")
        self.assertEqual(lines[-3].split(), ["100", "200", "300", "400", "500"])
        self.assertEqual(lines[-2], "lowest 0 at 200, highest 4 at 100, last 1 at 500")

    def test_any_numbers_fit(self):
        for number, values in enumerate(
            [
                [1],
                [0, 0],
                [1.7e308, -1.7e308],
                [5e-324, 1e308],
                [1, 1 + 2e-16],
                [0, 5e-324],
                ["inf", 1],
            ]
        ):
            for step, value in enumerate(values):
                self.save(
                    step * (2**64 - 1), {"w": floats(1)}, "--metric", f"m={value}", store=number
                )
            for env in UTF8, {}:
                chart = self.lines("log", number, "--plot", "m", env=env)
                self.assertTrue(re.search("[*\u2801-\u28ff]", "".join(chart)), values)
                self.assertLessEqual(max(len(line) for line in chart if "lowest" not in line), 80)

    def test_a_statistic_of_a_tensor_is_drawn(self):
        self.train([-3, 4000])
        lines = self.lines("log", "store", "--tensor", "w", "--plot", "norm")
        self.assertEqual(lines[0], "norm of w by iteration (log scale)")
        self.assertEqual(lines[-1], "lowest 3 at 100, highest 4000 at 200, last 4000 at 200")

    def test_an_unknown_metric_gets_the_known_ones(self):
        self.train([1])
        self.fails("log", "store", "--plot", "los", saying='"los"; they have "loss"')


class Show(History):
    def test_every_kind_of_state_is_described(self):
        self.save_sample()
        shown = self.json("show", "store")
        tensors = {tensor["name"]: tensor for tensor in shown["tensors"]}
        moment = tensors["optim.moment"]
        self.assertEqual((moment["dtype"], moment["shape"], moment["bytes"]), ("F32", [2], 8))
        self.assertEqual((moment["statistics"]["min"], moment["statistics"]["max"]), (11, 12))
        self.assertEqual(tensors["optim.noise"]["parts"], [{"rank": 0, "shape": [2], "bytes": 8}])
        self.assertEqual(tensors["module.module.wpe.weight"]["canonical"], "wpe.weight")
        self.assertIn("latin1.caf\\xe9", tensors)
        self.assertEqual([value["name"] for value in shown["values"]], ["optim.step"])
        text = self.cairn("show", "store").stdout
        for pattern in "9 tensors and 1 value", r"optim.step +value +1 B", "tied to model.module":
            self.assertRegex(text, pattern)

    def test_an_unknown_version_is_refused_with_the_nearest(self):
        self.train([2, 1])
        self.fails("show", "store", "190", saying="200")

    def test_diff_lists_and_measures(self):
        self.save(1, {"a": floats(1, 2), "b": floats(1), "c": floats(1), "gone": floats(1)})
        self.save(
            2, {"module.a": floats(4, 6), "b": floats(1), "c": floats(1, 1), "new": floats(1)}
        )
        self.assertEqual(
            self.lines("diff", "store", 1, 2, "--measure"),
            [
                "CHANGE    NAME  TYPE                ELEMENTS  SHARE  LARGEST  NORM",
                "changed   a     F32 [2]                    2   100%        4     5",
                "reshaped  c     F32 [1] -> F32 [2]",
                "removed   gone  F32 [1]",
                "added     new   F32 [1]",
                "",
                "From @1 (iteration 1) to @2 (iteration 2): "
                + "1 changed, 1 added, 1 removed, 1 reshaped, 1 unchanged.",
            ],
        )
        self.assertRegex(self.lines("diff", "store", 1, 2, "--unchanged")[2], "unchanged +b")
        change = self.json("diff", "store", 1, 2, "--measure")["changes"][0]
        self.assertEqual([change[key] for key in ("name", "kind", "norm")], ["a", "changed", 5])


class Edits(History):
    def test_a_rollback_is_reversible(self):
        self.train([3, 1, 2])
        self.assertIn("roll back to @3", self.cairn("rollback", "store", "min:loss").stdout)
        self.assertEqual(self.iterations(), [200, 100])
        self.assertEqual(self.json("rollback", "store", "@3")["previous_head"], 2)
        self.assertEqual(self.iterations(), [300, 200, 100])

    def test_tags_move_only_when_told(self):
        self.train([2, 1])
        self.cairn("tag", "store", 100, "best")
        self.fails("tag", "store", 200, "best", saying="best")
        self.assertIn("@2", self.cairn("tag", "store", 200, "best", "--move").stdout)
        self.assertEqual(self.json("show", "store", "best")["iteration"], 200)
        self.cairn("untag", "store", "best")
        self.fails("show", "store", "best", saying="best")

    def test_notes_are_set_and_removed(self):
        self.save(1, {"w": floats(1)}, "--note", "first", "--tag", "start")
        self.assertEqual(self.json("show", "store", "start")["note"], "first")
        self.cairn("note", "store", "--", "start", "-second\r\nline")
        self.assertRegex(self.cairn("show", "store").stdout, "note +-second\n +line\n")
        self.cairn("note", "store", "start", "")
        self.assertIsNone(self.json("show", "store")["note"])

    def test_prune_keeps_what_it_is_told_to(self):
        self.train([5, 4, 1, 3, 6, 7])
        self.cairn("tag", "store", 200, "keep")
        policy = "--keep-last", 2, "--keep-best", "1:min:loss"
        before = snapshot("store")
        verdicts = self.json("prune", "store", *policy, "--dry-run")
        self.assertEqual([v["iteration"] for v in verdicts if not v["kept"]], [400, 100])
        self.assertEqual(snapshot("store"), before)
        self.assertIn("Pruned 2 versions and kept 4", self.cairn("prune", "store", *policy).stdout)
        self.assertEqual(self.with_data(), [600, 500, 300, 200])
        self.cairn("prune", "store", "--keep-every", 500)
        self.assertEqual(self.with_data(), [600, 500, 200])
        self.fails("export", "store", 100, "-o", "out", saying="pruned")

    def test_a_remembered_policy_applies_until_it_is_ended(self):
        self.train([1])
        self.cairn("prune", "store", "--keep-last", 1, "--remember")
        self.assertRegex(self.cairn("status", "store").stdout, "retention +--keep-last 1\n")
        self.train([1], first=200)
        self.cairn("prune", "store", "--keep-all", "--remember")
        self.train([1], first=300)
        self.assertEqual(self.with_data(), [300, 200])
        status = self.json("status", "store")
        self.assertEqual((status["versions"], status["versions_with_data"]), (3, 2))


class Rules(History):
    def canonical(self, name):
        return self.cairn("rules", "store", "--try", name).stdout.strip()

    def test_rules_as_people_type_them_mean_the_same(self):
        for text in (
            "drop wrap\nprefix model.enc enc\n",
            "\ufeffdrop wrap\r\n\r\nprefix model.enc enc",
            "# mine\n\tdrop\twrap  # why\n\nprefix\tmodel.enc.\tenc.\n\n",
        ):
            Path("my rules").write_bytes(text.encode())
            self.cairn("rules", "store", "--set", "my rules")
            self.assertEqual(self.canonical("wrap.model.enc.module.w"), "enc.module.w")
            Path("printed").write_text(self.cairn("rules", "store").stdout, encoding="utf-8")
            self.cairn("rules", "store", "--set", "printed")
            self.assertEqual(self.canonical("wrap.model.enc.module.w"), "enc.module.w")
        self.cairn("rules", "store", "--reset")
        self.assertEqual(
            self.json("rules", "store", "--try", "module.w")["canonical"], {"module.w": "w"}
        )

    def test_an_empty_file_gets_a_warning(self):
        Path("rules").write_text("\n")
        self.assertIn("no rules", self.cairn("rules", "store", "--set", "rules").stderr)
        self.assertEqual(self.canonical("module.w"), "module.w")

    def test_a_bad_file_changes_nothing(self):
        self.save(1, {"w": noise("U8", 1)})
        for content, cause in (
            (b"drop a\nkeep b\n", "line 2"),
            ("drop a\n".encode("utf-16"), "UTF-16"),
            (b"#" * (2**20 + 1), "over the limit"),
        ):
            Path("rules").write_bytes(content)
            self.fails("rules", "store", "--set", "rules", saying=f"rules.*{cause}")
        self.fails("rules", "store", "--set", "gone", saying="gone: No such file")
        self.assertEqual(self.canonical("module.a.w"), "a.w")


if __name__ == "__main__":
    unittest.main()
