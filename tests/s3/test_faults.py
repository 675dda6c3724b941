"""Requests that fail, replies that are lost or altered, kills, and writers that race."""

import os
import re
import subprocess
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

from bucket_case import SERVER, BucketCase, large, small
from proxy import RESET, Reply, error

from support import CAIRN, read, write

BRIEF = {"CAIRN_S3_RETRY_SECONDS": "1"}


def on_first_attempts(fault):
    """Apply the fault to each request, and let its repetition through."""
    failed = set()

    def alternate(request):
        identity = request.method, request.target, request.headers.get("range")
        failed.symmetric_difference_update([identity])
        return fault(request) if identity in failed else None

    return alternate


def lose_reply(request):
    request.forward()
    return RESET


def cut_reply(request):
    reply = request.forward()
    reply.cut_at = len(reply.body) // 2
    return reply


def flipped(body):
    middle = len(body) // 2
    return body[:middle] + bytes([body[middle] ^ 1]) + body[middle + 1 :]


class FaultCase(BucketCase):
    def start_import(self, iteration, file, store=None):
        return subprocess.Popen(
            [CAIRN, "import", store or self.url, file, f"--iteration={iteration}"],
            env={**os.environ, "AWS_ENDPOINT_URL": self.proxy.endpoint},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )

    def assert_nothing_left_over(self, requests, versions):
        """Neither uploads, which no listing of objects shows, nor segments of no version."""
        names = SERVER.objects(self.prefix)
        self.assertEqual([name for name in names if name.endswith(".tmp")], [])
        self.assertEqual(sum(name.endswith(".chunks") for name in names), versions, names)
        for key in {request.key for request in requests if "uploads" in request.query}:
            self.assertEqual(SERVER.uploads(key) if key else [], [])


class Retries(FaultCase):
    def survives(self, fault):
        self.proxy.fault = on_first_attempts(fault)
        self.save(1, small(1))
        self.save(2, large(2))
        self.assertEqual(self.iterations(), [1, 2])
        self.assert_same(self.exported(), large(2))
        actions = {request.action for request in self.proxy.restart()}
        self.assertLessEqual({"PutObject", "UploadPart", "GetObject", "ListObjectsV2"}, actions)

    def test_throttling(self):
        self.survives(lambda _: error(503, "SlowDown"))

    def test_a_gateway_error_that_is_not_xml(self):
        self.survives(lambda _: Reply(502, b"Bad gateway"))

    def test_resets(self):
        self.survives(lambda _: RESET)

    def test_races_between_conditional_writes(self):
        conflict = error(409, "ConditionalRequestConflict")
        self.survives(lambda request: conflict if "if-none-match" in request.headers else None)

    def test_an_error_inside_a_200(self):
        inside = error(200, "InternalError")
        inside.body = b"  \n" + inside.body
        self.survives(lambda request: inside if request.method == "POST" else None)

    def test_lost_replies_give_no_double_commit_and_no_false_conflict(self):
        self.survives(lose_reply)

    def test_replies_that_are_cut_short(self):
        self.survives(cut_reply)

    def test_xml_that_is_cut_short_under_a_matching_length(self):
        def shorten(request):
            reply = request.forward()
            if request.action != "GetObject":
                reply.body = reply.body[: len(reply.body) * 3 // 4]
            return reply

        self.survives(shorten)

    def test_uploads_that_are_altered_on_their_way(self):
        self.needs_minio()

        def alter(request):
            if request.method == "PUT" and request.body:
                request.body = flipped(request.body)

        self.survives(alter)
        self.cairn("verify", self.url)

    def test_a_server_that_stops_answering(self):
        self.save(1, small(1))
        answered = threading.Event()

        def hang_once(request):
            if request.number > 0:
                return answered.set()
            self.assertTrue(answered.wait(60))
            return RESET

        self.proxy.restart(hang_once)
        self.assertEqual(self.iterations(env={"CAIRN_S3_RETRY_SECONDS": "3"}), [1])

    def test_listings_in_pages(self):
        def two_at_a_time(request):
            if request.action != "ListObjectsV2":
                return None
            request.target += "&max-keys=2"
            return request.forward(sign_again=True)

        self.proxy.fault = two_at_a_time
        for iteration in range(1, 5):
            self.save(iteration, small(iteration))
        self.cairn("prune", self.url, "--keep-last=2")
        self.cairn("verify", self.url)
        self.assert_same(self.exported(), small(4))
        requests = self.proxy.restart()
        self.assertTrue(any("continuation-token" in request.query for request in requests))
        self.assert_nothing_left_over(requests, 2)


class Failures(FaultCase):
    def test_an_outage_ends_at_the_deadline_and_a_prune_clears_up_after_it(self):
        self.save(1, small(1))

        def fail_from_the_first_part(_):
            has_begun = any(request.action == "UploadPart" for request in self.proxy.requests)
            return error(503, "SlowDown") if has_begun else None

        self.proxy.restart(fail_from_the_first_part)
        words = ("import", self.url, write("in", large(2)), "--iteration=2")
        self.fails(*words, env=BRIEF, saying=r"answered 503 SlowDown.*\(\d+ attempts in")
        requests = self.proxy.restart()
        parts = [request for request in requests if request.action == "UploadPart"]
        self.assertLess(len(parts), 40, "the pauses do not grow")
        self.assertNotEqual(SERVER.uploads(parts[0].key), [])
        self.cairn("prune", self.url)
        self.assert_nothing_left_over(requests, 1)
        self.assert_same(self.exported(), small(1))

    def test_a_full_bucket_fails_the_save_and_its_upload_is_aborted(self):
        self.save(1, small(1))
        full = error(507, "XMinioStorageFull", "no space")
        self.proxy.restart(lambda request: full if request.query.get("partNumber") == "2" else None)
        self.fails("import", self.url, write("in", large(2)), "--iteration=2", saying="no space")
        self.assert_nothing_left_over(self.proxy.restart(), 1)

    def test_no_failed_request_makes_an_older_version_pass_for_the_newest(self):
        self.save(1, small(1))
        self.save(2, small(2))
        self.proxy.restart()
        self.exported()
        denied = error(403, "AccessDenied")
        for number in range(len(self.proxy.restart())):
            self.proxy.restart(lambda request, n=number: denied if request.number >= n else None)
            self.fails("export", self.url, "-o", "out", saying="lack a permission")

    def test_no_altered_download_is_believed(self):
        def alter(request):
            reply = request.forward()
            if request.number == number and request.action == "GetObject":
                reply.body = flipped(reply.body)
            return reply

        self.save(1, large(1))
        self.proxy.restart()
        self.exported()
        for number in range(len(self.proxy.restart())):  # noqa: B007
            self.proxy.restart(alter)
            result = subprocess.run(
                [CAIRN, "export", self.url, "-o", "out"],
                env={**os.environ, "AWS_ENDPOINT_URL": self.proxy.endpoint},
                capture_output=True,
                text=True,
            )
            if result.returncode == 0:
                self.assert_same(read("out")[0], large(1))
            else:
                self.assertIn("damaged", result.stderr)

    def test_a_server_that_sends_the_wrong_range_is_refused(self):
        def shift(request):
            if found := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("range", "")):
                request.headers["range"] = f"bytes={int(found[1]) + 1}-{int(found[2]) + 1}"
            return request.forward(sign_again=True)

        self.save(1, large(1))
        self.proxy.fault = shift
        self.fails("export", self.url, "-o", "out", saying="other bytes than were asked for")


class Kills(FaultCase):
    def kill_at(self, number, start):
        """Kill what `start` starts when that request has been carried out. Returns the requests
        and whether there was one of that number."""
        started = threading.Event()

        def kill(request):
            if request.number < number:
                return None
            if request.number == number:
                request.forward()
                started.wait()
                process.kill()
            return RESET

        self.proxy.restart(kill)
        process = start()
        started.set()
        errors = process.communicate()[1]
        self.assertIn(process.returncode, (0, -9), errors)
        return self.proxy.restart(), process.returncode != 0

    def test_a_save_that_is_killed_at_any_request_leaves_one_version_or_the_other(self):
        file, outcomes = write("second", large(2)), []
        while not outcomes or outcomes[-1][0]:
            self.use_new_prefix()
            self.save(1, small(1))
            requests, was_killed = self.kill_at(len(outcomes), lambda: self.start_import(2, file))
            iterations = self.iterations()
            self.assert_same(self.exported(), large(2) if 2 in iterations else small(1))
            self.save(3, small(3))
            self.cairn("prune", self.url)
            self.assert_nothing_left_over(requests, len(iterations) + 1)
            outcomes.append((was_killed, iterations))
        self.assertEqual(outcomes[0], (True, [1]))
        self.assertEqual(outcomes[-2:], [(True, [1, 2]), (False, [1, 2])])

    def test_a_first_save_that_is_killed_at_any_request_does_not_block_the_next(self):
        file, number, was_killed = write("first", small(1)), 0, True
        while was_killed:
            self.use_new_prefix()
            _, was_killed = self.kill_at(number, lambda: self.start_import(1, file))
            self.save(2, small(2))
            self.assertIn(self.iterations(), ([2], [1, 2]))
            self.assert_same(self.exported(), small(2))
            number += 1

    def test_a_prune_that_is_killed_at_any_request_keeps_the_newest(self):
        def start_prune():
            command = [CAIRN, "prune", self.url, "--keep-last=1"]
            environment = {**os.environ, "AWS_ENDPOINT_URL": self.proxy.endpoint}
            return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE)

        number, was_killed = 0, True
        while was_killed:
            self.use_new_prefix()
            self.save(1, small(1))
            self.save(2, small(2))
            requests, was_killed = self.kill_at(number, start_prune)
            self.cairn("verify", self.url)
            self.cairn("prune", self.url, "--keep-last=1")
            self.assert_same(self.exported(), small(2))
            self.assert_nothing_left_over(requests, 1)
            number += 1


class Races(FaultCase):
    def test_racing_writers_and_a_pruner_lose_no_acknowledged_save(self):
        def disturb(request):
            time.sleep(hash((request.number, 1)) % 20 / 1000)
            return lose_reply(request) if hash((request.number, 2)) % 10 == 0 else None

        def save(iteration):
            process = self.start_import(iteration, write(f"in{iteration}", small(iteration)))
            errors = process.communicate()[1]
            self.assertIn(process.returncode, (0, 1), errors)
            self.assertNotIn("Sanitizer", errors)
            # One that loses the race to begin the store may first warn of files that have gone.
            if "another job has started" not in errors:
                self.assertNotIn("damaged", errors)
            if iteration % 6 == 0:
                subprocess.run([CAIRN, "prune", self.url], capture_output=True)
            return process.returncode == 0

        self.proxy.fault = disturb
        with ThreadPoolExecutor(3) as pool:
            outcomes = dict(zip(range(1, 31), pool.map(save, range(1, 31)), strict=True))
        self.proxy.restart()
        acknowledged = [iteration for iteration, succeeded in outcomes.items() if succeeded]
        self.assertGreater(len(acknowledged), 3)
        history = self.json("log", self.url, "--all")
        numbers = {version["iteration"]: version["version"] for version in history}
        self.assertEqual(len(numbers), len(history), "a save was committed twice")
        self.assertLessEqual(set(acknowledged), set(numbers))
        for iteration, number in numbers.items():
            self.assert_same(self.exported(f"@{number}"), small(iteration))

    def test_a_tag_from_the_shell_does_not_fail_a_save(self):
        def tag_meanwhile(request):
            writes_table = request.method == "PUT" and request.key.endswith(".table")
            if writes_table or request.action == "CompleteMultipartUpload":
                direct = {"AWS_ENDPOINT_URL": SERVER.endpoint}
                self.cairn("tag", self.url, "1", f"during-{request.action}", env=direct)

        self.save(1, small(1))
        self.proxy.fault = tag_meanwhile
        self.save(2, large(2), "--tag=own")
        self.assertEqual(self.iterations(), [1, 2])
        self.assert_same(self.exported("own"), large(2))
        for tag in "during-CompleteMultipartUpload", "during-PutObject":
            self.assert_same(self.exported(tag), small(1))

    def prune_before_the_table(self, request):
        if request.method == "PUT" and request.key.endswith(".table"):
            self.cairn("prune", self.url, env={"AWS_ENDPOINT_URL": SERVER.endpoint})

    def test_a_prune_does_not_fail_a_save(self):
        self.save(1, small(1))
        self.proxy.fault = self.prune_before_the_table
        self.save(2, small(2))
        self.assert_same(self.exported("2"), small(2))

    def test_a_save_whose_files_a_prune_deleted_is_refused(self):
        def deny_lease(request):
            if request.method == "PUT" and "/leases/" in request.key:
                return error(403, "AccessDenied")
            return self.prune_before_the_table(request)

        self.save(1, small(1))
        self.proxy.fault = deny_lease
        words = ("import", self.url, write("in", small(2)), "--iteration=2")
        self.fails(*words, saying="those of a killed job")
        self.assertEqual(self.iterations(), [1])

    def test_a_writer_that_pauses_before_its_commit_overwrites_nothing(self):
        self.save(1, small(1))
        paused, resumed = threading.Event(), threading.Event()

        def pause(request):
            if request.method == "PUT" and "/catalogs/" in request.key and not paused.is_set():
                paused.set()
                resumed.wait(100)

        self.proxy.fault = pause
        slow = self.start_import(9, write("slow", small(9)))
        self.assertTrue(paused.wait(30))
        # So many that the catalog whose name the slow writer wants has been deleted again.
        for iteration in range(2, 7):
            self.save(iteration, small(iteration))
        resumed.set()
        errors = slow.communicate()[1]
        expected = [*range(1, 7), 9] if slow.returncode == 0 else [*range(1, 7)]
        self.assertEqual(self.iterations(), expected, errors)
        self.assert_same(self.exported(), small(expected[-1]))
        self.cairn("verify", self.url)


if __name__ == "__main__":
    unittest.main()
