"""Settings, credentials and TLS, and what a user is told when one of them is wrong."""

import json
import os
import re
import subprocess
import time
import unittest
from pathlib import Path

from bucket_case import SERVER, BucketCase, large, small
from proxy import Reply, error
from server import BUCKET, KEY_ID, REGION, SECRET, free_ports

from support import SOURCE, write

NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
FILES = {**NO_KEYS, "AWS_CONFIG_FILE": "config", "AWS_SHARED_CREDENTIALS_FILE": "credentials"}


def as_environment(credentials):
    return {
        "AWS_ACCESS_KEY_ID": credentials["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": credentials["SecretAccessKey"],
        "AWS_SESSION_TOKEN": credentials["SessionToken"],
    }


def key_id_of(request):
    return re.search("Credential=([^/]*)", request.headers["authorization"])[1]


class AccessCase(BucketCase):
    def save_with(self, env, tensors=None, iteration=1):
        tensors = tensors or small(iteration)
        self.cairn("import", self.url, write("in", tensors), "--iteration", iteration, env=env)
        requests = self.proxy.restart()
        self.assert_same(self.exported(), tensors)
        self.proxy.restart()
        return requests

    def refused(self, saying, env=None, url=None):
        """Reading and writing both name the cause, and neither speaks of an empty store."""
        url = url or self.url
        self.fails("log", url, saying=saying, env=env)
        self.fails("import", url, write("in", small(0)), "--iteration=1", saying=saying, env=env)


class Credentials(AccessCase):
    def test_a_profile_gives_keys_region_and_endpoint_as_windows_saves_them(self):
        config = ["\ufeff[profile  'my lab']", "# region = mars-1", f"REGION={REGION}"]
        config += ["services = lab", "[default]", "region = mars-1", "[services lab]"]
        config += [
            "s3 =",
            f"  endpoint_url = {self.proxy.endpoint}/",
            "sts =",
            "  endpoint_url = x",
        ]
        keys = ["[my lab]", f"aws_access_key_id = {KEY_ID} ", f"aws_secret_access_key={SECRET}"]
        Path("config").write_bytes("\r\n".join(config).encode())
        Path("credentials").write_bytes("\r\n".join([*keys, "[b]", "aws_access_key_id=b"]).encode())
        unset = dict.fromkeys(["AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL"], "")
        requests = self.save_with({**FILES, **unset, "AWS_PROFILE": "my lab"})
        self.assertIn(f"={KEY_ID}/", requests[0].headers["authorization"])
        self.assertIn(f"/{REGION}/", requests[0].headers["authorization"])

    def test_the_environment_wins_over_the_profile_and_may_end_in_a_line_feed(self):
        Path("credentials").write_text("[default]\naws_access_key_id=a\naws_secret_access_key=b")
        keys = {"AWS_ACCESS_KEY_ID": f"{KEY_ID}\n", "AWS_SECRET_ACCESS_KEY": f"{SECRET}\n"}
        self.assertEqual(set(map(key_id_of, self.save_with({**FILES, **keys}))), {KEY_ID})

    def test_a_session_token_is_sent_and_never_stored_or_shown(self):
        self.needs_minio()
        temporary = as_environment(SERVER.temporary_credentials())
        self.save_with(temporary)
        stored = b"".join(
            SERVER.get(f"{self.prefix}/{name}") for name in SERVER.objects(self.prefix)
        )
        for secret in temporary.values():
            self.assertNotIn(secret.encode(), stored)
        self.proxy.fault = lambda _: error(400, "Odd", temporary["AWS_SESSION_TOKEN"])
        self.fails("log", self.url, env=temporary, saying="answered 400 Odd$")

    def use_process(self, *outputs):
        """It prints the next of these each time, and then the last for ever."""
        Path("outputs").write_text("".join(f"{json.dumps(each)}\n" for each in outputs))
        script = "head -n 1 outputs; if [ $(wc -l <outputs) != 1 ]; then sed -i 1d outputs; fi"
        Path("my script").write_text(script)
        Path("config").write_text('[default]\ncredential_process = sh "my script"')

    def test_credentials_are_renewed_before_they_expire(self):
        self.needs_minio()
        first, second = SERVER.temporary_credentials(), SERVER.temporary_credentials()
        end = time.time() + 4
        first["Expiration"] = time.strftime("%Y-%m-%dT%H:%M:%S.5+02:00", time.gmtime(end + 7200))
        self.use_process(first, second)

        def outlast_the_first(request):
            if request.number == 0:
                time.sleep(max(0, end - 1 - time.time()))

        self.proxy.fault = outlast_the_first
        used = list(map(key_id_of, self.save_with(FILES)))
        self.assertEqual([used[0], used[-1]], [first["AccessKeyId"], second["AccessKeyId"]])

    def test_credentials_that_expire_during_an_upload_are_replaced(self):
        self.needs_minio()
        first, second = SERVER.temporary_credentials(), SERVER.temporary_credentials()
        self.use_process(first, second, {"Version": 1})

        def expire(request):
            is_late = request.action == "UploadPart" and key_id_of(request) == first["AccessKeyId"]
            return error(400, "ExpiredToken") if is_late else None

        self.proxy.fault = expire
        self.assertEqual(key_id_of(self.save_with(FILES, large(1))[-1]), second["AccessKeyId"])

    def test_a_credentials_file_that_is_rewritten_is_read_again(self):
        def rotate(request):
            keys = f"aws_access_key_id={KEY_ID}\naws_secret_access_key={SECRET}"
            Path("credentials").write_text(f"[default]\n{keys}")
            return error(403, "InvalidAccessKeyId") if key_id_of(request) == "old" else None

        Path("credentials").write_text("[default]\naws_access_key_id=old\naws_secret_access_key=x")
        self.proxy.fault = rotate
        self.assertEqual(key_id_of(self.save_with(FILES)[0]), "old")

    def test_keys_beside_a_role_are_not_used_in_its_place(self):
        keys = f"aws_access_key_id={KEY_ID}\naws_secret_access_key={SECRET}"
        Path("config").write_text(f"[default]\nrole_arn=arn\nsource_profile=default\n{keys}")
        self.refused("names a role.*CAIRN_CREDENTIAL_PROCESS", FILES)
        self.assertEqual(self.proxy.requests, [])
        printed = json.dumps({"Version": 1, "AccessKeyId": KEY_ID, "SecretAccessKey": SECRET})
        self.save_with({**FILES, "CAIRN_CREDENTIAL_PROCESS": f"echo '{printed}'"})

    def test_a_faulty_process_is_named_and_its_output_is_not_shown(self):
        for command, saying in {
            f"echo {SECRET}; exit 3": "failed with status 3",
            f"echo {SECRET}": "did not print a JSON object",
            """echo '{"Version": 1, "AccessKeyId": "a"}'""": "lack a secret access key",
            """echo '{"Version": 1, "Expiration": "soon"}'""": "no RFC 3339 time",
        }.items():
            Path("config").write_text(f"[default]\ncredential_process={command}")
            self.refused(f'credential_process of the profile "default" .*{saying}', FILES)

    def test_the_permissions_in_the_manual_are_enough(self):
        self.needs_minio()
        manual = (SOURCE / "docs/buckets.md").read_text()
        policy = re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1]
        policy = json.loads(policy.replace("BUCKET", BUCKET).replace("PREFIX", self.prefix))
        writer = as_environment(SERVER.temporary_credentials(policy))
        self.save_with(writer, large(1))
        self.save_with(writer, large(2), 2)
        self.cairn("prune", self.url, "--keep-last=1", env=writer)
        self.assertEqual(sum(name.endswith(".chunks") for name in SERVER.objects(self.prefix)), 1)
        self.refused("lack a permission", writer, f"s3://{BUCKET}/elsewhere")

        for statement in policy["Statement"]:
            statement["Action"] = statement["Action"][0]
        reader = as_environment(SERVER.temporary_credentials(policy))
        self.cairn("export", self.url, "-o", "out", env=reader)
        self.fails("tag", self.url, "latest", "best", env=reader, saying="lack a permission")


class Endpoints(AccessCase):
    def test_the_bucket_can_be_named_in_the_host(self):
        self.needs_minio()
        Path("config").write_text("[default]\ns3 =\n    addressing_style = virtual")
        endpoint = f"http://localhost:{self.proxy.port}"
        requests = self.save_with(
            {"AWS_CONFIG_FILE": "config", "AWS_ENDPOINT_URL_S3": endpoint}, large(1)
        )
        hosts = {request.headers["host"] for request in requests}
        self.assertEqual(hosts, {f"{BUCKET}.localhost:{self.proxy.port}"})

    def test_tls_trusts_only_the_bundle_and_checks_the_name(self):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
        command += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key -out ca.pem"
        subprocess.run(command.split(), check=True, capture_output=True)
        Path("both.pem").write_text(Path("key").read_text() + Path("ca.pem").read_text())
        secure = self.start_proxy("both.pem")
        env = {"AWS_ENDPOINT_URL": secure.endpoint}
        self.refused("is not trusted; AWS_CA_BUNDLE", env)
        self.refused("is not trusted.*absent.pem", {**env, "AWS_CA_BUNDLE": "absent.pem"})
        other_name = {"AWS_ENDPOINT_URL": f"https://localhost:{secure.port}"}
        self.refused("is not trusted", {**other_name, "AWS_CA_BUNDLE": "ca.pem"})
        self.assertEqual(secure.requests, [])
        self.save_with({**env, "AWS_CA_BUNDLE": "ca.pem"}, large(1))
        self.assertIn("UploadPart", {request.action for request in secure.requests})

    def test_checksums_can_be_left_to_the_signature(self):
        requests = self.save_with({"AWS_REQUEST_CHECKSUM_CALCULATION": "WHEN_REQUIRED"}, large(1))
        self.assertNotIn("checksum", " ".join(name for each in requests for name in each.headers))


class Messages(AccessCase):
    def test_wrong_keys_and_a_wrong_region(self):
        self.needs_minio()
        self.refused("access key id from the environment is unknown", {"AWS_ACCESS_KEY_ID": "x"})
        self.refused(
            "secret access key from the environment is wrong",
            {"AWS_SECRET_ACCESS_KEY": f"{SECRET}4"},
        )
        self.refused(
            "session token from the environment is not valid", {"AWS_SESSION_TOKEN": "stale"}
        )
        self.refused(f"not us-west-2: set AWS_REGION={REGION}", {"AWS_REGION": "us-west-2"})

    def test_a_missing_bucket(self):
        self.refused('the bucket "absent" does not exist', url="s3://absent/run")

    def test_refusals_as_aws_words_them(self):
        date = "Tue, 01 Jan 2030 00:00:00 GMT"
        elsewhere = {"x_amz_bucket_region": "ap-south-1", "location": f"{SERVER.endpoint}/"}
        for saying, reply in {
            "set AWS_REGION=ap-south-1": error(301, "PermanentRedirect", **elsewhere),
            f"clock differs.*{date}": error(403, "RequestTimeTooSkewed", date=date),
            "session token from the environment has expired": error(400, "ExpiredToken"),
            "lack a permission": error(403, "AccessDenied"),
            "answered 501 NotImplemented": error(501, "NotImplemented"),
        }.items():
            self.proxy.restart(lambda _, reply=reply: reply)
            self.refused(saying)

    def test_a_skewed_clock(self):
        self.needs_minio()

        def age(request):
            request.headers["x-amz-date"] = "20200101T000000Z"

        self.proxy.fault = age
        self.refused("this machine's clock differs too much")

    def test_a_server_that_is_not_s3_is_never_an_empty_store(self):
        brief = {"CAIRN_S3_RETRY_SECONDS": "1"}
        for reply in Reply(404, b"<html>Not found</html>"), Reply(200, b"<html>Log in</html>"):
            self.proxy.restart(lambda _, reply=reply: reply)
            self.fails("log", self.url, saying="but not as an S3 server does", env=brief)
        nobody = f"http://127.0.0.1:{free_ports(1)[0]}"
        self.fails(
            "log",
            self.url,
            saying=f"{nobody} gave no usable reply",
            env={**brief, "AWS_ENDPOINT_URL": nobody},
        )

    def test_a_server_that_ignores_conditional_writes_gets_no_commit(self):
        def ignore_conditions(request):
            request.headers.pop("if-none-match", None)
            return request.forward(sign_again=True)

        self.save(1, small(1))
        before = SERVER.objects(self.prefix)
        self.proxy.fault = ignore_conditions
        words = ("import", self.url, write("in", small(2)), "--iteration=2")
        self.fails(*words, saying="ignores conditional writes")
        self.fails("tag", self.url, "1", "first", saying="ignores conditional writes")
        self.assertEqual(SERVER.objects(self.prefix), before)
        self.assert_same(self.exported(), small(1))

    def test_mistyped_addresses_and_settings(self):
        for url, saying in {
            "s3://": "followed by a bucket's name",
            f"s3://{KEY_ID}:{SECRET}@{BUCKET}/run": "keys and the server go in",
            f"s3:/{BUCKET}/run": "lacks a slash",
            f"s3://{BUCKET}/a//b": "servers disagree",
            f"s3://{BUCKET}/a/..": "servers disagree",
            f"gs://{BUCKET}/run": "a directory or s3://",
        }.items():
            self.refused(saying, url=url)
        for name, value, saying in [
            ("AWS_ENDPOINT_URL", "127.0.0.1:9000", "begins with https:// or http://"),
            ("AWS_ENDPOINT_URL", f"http://me:{SECRET}@127.0.0.1", "must not hold a user name"),
            ("AWS_PROFILE", "typo", "neither .* has that profile"),
            ("AWS_REGION", "EU (Ireland)", "the name of a region"),
            ("AWS_S3_ADDRESSING_STYLE", "host", "path, virtual or auto"),
            ("CAIRN_S3_RETRY_SECONDS", "1m", "a whole number"),
        ]:
            self.refused(f"{name} .*{saying}", {name: value})
        self.refused("no credentials: AWS_ACCESS_KEY_ID is not set", NO_KEYS)
        self.refused("holds a space, a line break", {"AWS_SESSION_TOKEN": "a\r\nb: c"})
        self.assertEqual((self.proxy.requests, os.listdir()), ([], ["in"]))
        self.fails("log", self.url, saying="there is no store at s3://")

    def test_without_libcurl_directories_work_and_a_url_says_what_it_needs(self):
        Path("libcurl.so.4").touch()
        env = {"LD_LIBRARY_PATH": os.getcwd()}
        self.cairn("import", "store", write("in", small(1)), "--iteration=1", env=env)
        self.refused("needs libcurl .*libcurl4", env)


if __name__ == "__main__":
    unittest.main()
