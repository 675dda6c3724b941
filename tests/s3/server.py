"""S3 servers on loopback, and a small client that shares no code with Cairn's.

    server.py [--kind KIND] COMMAND...

runs a command with a new server's settings in its environment. tools/s3-servers installs them.
"""

import contextlib
import hashlib
import hmac
import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

BUCKET = "checkpoints"
KEY_ID = "testkey"
SECRET = "testsecret123"
REGION = "eu-west-1"

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cairn")
PROGRAMS = {
    "minio": CACHE / "minio/bin/minio",
    "moto": CACHE / "moto/bin/python",
    "seaweedfs": CACHE / "seaweedfs/bin/weed",
}


class NotInstalledError(Exception):
    pass


def usual_kind():
    fallback = "moto" if PROGRAMS["moto"].exists() and not PROGRAMS["minio"].exists() else "minio"
    return os.environ.get("CAIRN_TEST_S3_SERVER", fallback)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


def use(endpoint):
    """Set all that a client reads from the environment, and leave none of the user's in force."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "CAIRN_S3_"))]:
        del os.environ[name]
    os.environ |= {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "CAIRN_CREDENTIAL_PROCESS": "",
        # Should a client ever miss the endpoint, its request still stays on this machine.
        "http_proxy": endpoint,
        "https_proxy": endpoint,
        "no_proxy": "127.0.0.1,localhost,.localhost",
    }


def signed(method, target, headers, body=b"", service="s3"):
    """`headers`, which name the host, with a signature by the server's own key."""
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    headers = {"x-amz-content-sha256": hashlib.sha256(body).hexdigest(), **headers}
    headers["x-amz-date"] = now
    names = sorted(name for name in headers if name == "host" or name.startswith("x-amz-"))
    path, _, query = target.partition("?")
    request = [method, path, "&".join(sorted(query.split("&")))]
    request += [f"{name}:{headers[name]}" for name in names]
    request += ["", ";".join(names), headers["x-amz-content-sha256"]]
    scope = f"{now[:8]}/{REGION}/{service}/aws4_request"
    digest = hashlib.sha256("\n".join(request).encode()).hexdigest()
    key = f"AWS4{SECRET}".encode()
    for step in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{digest}"]:
        key = hmac.digest(key, step.encode(), "sha256")
    headers["authorization"] = (
        f"AWS4-HMAC-SHA256 Credential={KEY_ID}/{scope}, "
        f"SignedHeaders={';'.join(names)}, Signature={key.hex()}"
    )
    return headers


class Client:
    """For looking into a server's bucket."""

    def __init__(self, port, kind):
        self.port, self.kind = port, kind
        self.endpoint = f"http://127.0.0.1:{port}"

    def request(self, method, target, body=b"", headers=None, service="s3"):
        """The status and body of the reply."""
        headers = {"host": f"127.0.0.1:{self.port}", **(headers or {})}
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        ) as link:
            link.request(method, target, body, signed(method, target, headers, body, service))
            reply = link.getresponse()
            return reply.status, reply.read()

    def _xml(self, *arguments, **options):
        status, body = self.request(*arguments, **options)
        assert status == 200, body
        return ElementTree.fromstring(body)

    def objects(self, prefix):
        """The size of each object below `prefix`/, by the rest of its key."""
        query = f"list-type=2&prefix={quote(prefix + '/', safe='')}"
        page = self._xml("GET", f"/{BUCKET}?{query}")
        assert page.findtext("{*}IsTruncated") == "false"
        return {
            item.findtext("{*}Key")[len(prefix) + 1 :]: int(item.findtext("{*}Size"))
            for item in page.findall("{*}Contents")
        }

    def get(self, key):
        status, body = self.request("GET", f"/{BUCKET}/{quote(key)}")
        assert status == 200, body
        return body

    def put(self, key, body):
        assert self.request("PUT", f"/{BUCKET}/{quote(key)}", body)[0] == 200

    def uploads(self, key):
        """The ids of its unfinished uploads."""
        page = self._xml("GET", f"/{BUCKET}?prefix={quote(key, safe='')}&uploads=")
        return [item.findtext("{*}UploadId") for item in page.findall("{*}Upload")]

    def temporary_credentials(self, policy=None):
        """From MinIO's token service, in the form that a credential_process prints."""
        form = "Action=AssumeRole&Version=2011-06-15"
        form += f"&Policy={quote(json.dumps(policy))}" if policy else ""
        headers = {"content-type": "application/x-www-form-urlencoded"}
        found = self._xml("POST", "/", form.encode(), headers, service="sts")
        names = ("AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration")
        return {"Version": 1, **{name: found.findtext(f".//{{*}}{name}") for name in names}}


class Server(Client):
    """A server with one empty bucket. Use it in a `with` statement."""

    def __init__(self, kind=None, folder=None):
        port, *self._other_ports = free_ports(8)
        super().__init__(port, kind or usual_kind())
        if not PROGRAMS[self.kind].exists():
            raise NotInstalledError(f"{self.kind} is not installed; tools/s3-servers installs it")
        in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        self._folder = tempfile.TemporaryDirectory(prefix="cairn-s3-", dir=folder or in_memory)

    def _command(self, folder):
        if self.kind == "minio":
            return ["server", "--quiet", "--address", f"127.0.0.1:{self.port}", folder / "data"]
        if self.kind == "moto":
            return [Path(__file__).absolute().with_name("moto_in_turn.py"), str(self.port)]
        keys = [{"accessKey": KEY_ID, "secretKey": SECRET}]
        user = {"name": "tests", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "users.json").write_text(json.dumps({"identities": [user]}))
        parts = ("master", "volume", "filer")
        ports = [f"{part}.port{end}" for part in parts for end in ("", ".grpc")] + ["s3.port.grpc"]
        return [
            *("server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=64"),
            *("-s3", f"-s3.port={self.port}", "-s3.port.iceberg=0", "-s3.config=users.json"),
            *(f"-{name}={self._other_ports[i]}" for i, name in enumerate(ports)),
        ]

    def __enter__(self):
        folder = Path(self._folder.name)
        environment = {
            "PATH": os.defpath,
            "HOME": str(folder),
            "AWS_EC2_METADATA_DISABLED": "true",
            "MINIO_ROOT_USER": KEY_ID,
            "MINIO_ROOT_PASSWORD": SECRET,
            "MINIO_SITE_REGION": REGION,
            "MINIO_DOMAIN": "localhost",
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        # setpriv ends the server if this process is killed.
        command = ["setpriv", "--pdeathsig", "KILL", PROGRAMS[self.kind], *self._command(folder)]
        with (folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                command, cwd=folder, env=environment, stdout=log, stderr=log
            )
        place = f"<LocationConstraint>{REGION}</LocationConstraint>"
        body = f"<CreateBucketConfiguration>{place}</CreateBucketConfiguration>".encode()
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                if self.request("PUT", f"/{BUCKET}", body)[0] == 200:
                    return self
            time.sleep(0.05)
        output = (folder / "log").read_text()
        self.__exit__()
        raise RuntimeError(f"{self.kind} did not start:\n{output[-2000:]}")

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._folder.cleanup()


def main(words):
    kind = None
    if words[0] == "--kind":
        _, kind, *words = words
    try:
        server = Server(kind)
    except NotInstalledError as error:
        print(error)
        return 77
    with server:
        use(server.endpoint)
        os.environ |= {"CAIRN_TEST_BUCKET": BUCKET, "CAIRN_TEST_S3_SERVER": server.kind}
        return subprocess.run(words, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
