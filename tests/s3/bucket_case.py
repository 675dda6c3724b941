"""Runs the `cairn` program against the server that server.py started, through a proxy."""

import os
import uuid

from proxy import Proxy
from server import BUCKET, SECRET, Client

from support import Case, noise

SERVER = Client(
    int(os.environ["AWS_ENDPOINT_URL"].rpartition(":")[2]), os.environ["CAIRN_TEST_S3_SERVER"]
)
MIB = 1 << 20


def small(seed):
    return {"weight": noise("U8", 300, 1000, seed=seed), "bias": noise("U8", 10, seed=seed)}


def large(seed):
    """It goes up in two parts."""
    return {**small(seed), "weight": noise("U8", 9, MIB, seed=seed)}


class BucketCase(Case):
    def setUp(self):
        super().setUp()
        self.use_new_prefix()
        self.proxy = self.start_proxy()

    def use_new_prefix(self):
        self.prefix = f"{uuid.uuid4().hex}/lr=1e+3 été"
        self.url = f"s3://{BUCKET}/{self.prefix}"

    def start_proxy(self, certificate=None):
        proxy = Proxy(SERVER, certificate).__enter__()
        self.addCleanup(proxy.__exit__)
        self.addCleanup(lambda: self.assertEqual(proxy.rules.breaches, []))
        return proxy

    def needs_minio(self):
        if SERVER.kind != "minio":
            self.skipTest(f"it depends on how MinIO checks credentials, and this is {SERVER.kind}")

    def execute(self, command, status=0, env=None, **options):
        environment = {"AWS_ENDPOINT_URL": self.proxy.endpoint, **(env or {})}
        result = super().execute(command, status, environment, **options)
        self.assertNotIn(SECRET, result.stdout + result.stderr)
        return result

    def save(self, iteration, tensors, *words, store=None):
        return super().save(iteration, tensors, *words, store=store or self.url)

    def exported(self, *words, store=None):
        return super().exported(*words, store=store or self.url)

    def iterations(self, store=None, **options):
        """Of all versions, on every branch."""
        history = self.json("log", store or self.url, "--all", **options)
        return sorted(version["iteration"] for version in history)
