"""s3:// from Python, against a server on loopback. tests/s3 has the server, and the faults."""

import json
import os
import random
import shutil
import uuid
from unittest import mock

import botocore.auth
import botocore.awsrequest
import botocore.credentials
import pytest
import torch
import torch.distributed.checkpoint as dcp
from proxy import Proxy, Reply, error
from server import BUCKET, NotInstalledError, Server, use
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

import cairn
from support import Net, frozen, on_ranks, train

MIB = 1 << 20


@pytest.fixture(scope="module")
def server():
    try:
        with Server() as started:
            yield started
    except NotInstalledError as reason:
        pytest.skip(str(reason))


@pytest.fixture
def proxy(server):
    with Proxy(server) as started, mock.patch.dict(os.environ):
        use(started.endpoint)
        yield started
    assert started.rules.breaches == []


@pytest.fixture
def url(proxy):
    return f"s3://{BUCKET}/{uuid.uuid4().hex}"


def with_endpoint(rank, endpoint, function, *arguments):
    use(endpoint)
    return function(rank, *arguments)


def on_pods(ranks, proxy, function, *arguments):
    return on_ranks(ranks, with_endpoint, proxy.endpoint, function, *arguments)


def train_under_ddp(rank, disks, url):
    model = nn.parallel.DistributedDataParallel(Net(1))
    optimizer = torch.optim.Adam(model.parameters())
    table = torch.randn(20, MIB // 4, generator=torch.Generator().manual_seed(0))
    torch.manual_seed(rank)
    options = {"archive": url, "archive_every": 1, "domain": f"pod{rank}", "copies": 1}
    with cairn.Store(disks / str(rank), **options) as store:
        for step in (1, 2):
            train(model, optimizer)
            store.save_async(step, {"model": model, "optimizer": optimizer, "table": table + step})
    return frozen([model.module, optimizer, table + 2])


def resume_bare(rank, disks, url):
    model = Net(2)
    optimizer = torch.optim.Adam(model.parameters())
    state = {"model": model, "optimizer": optimizer, "table": torch.zeros(20, MIB // 4)}
    with cairn.Store(disks / str(rank), archive=url, archive_every=1) as store:
        store.load(state)
        loaded = frozen(list(state.values()))
        store.save(3, state)
    return loaded


def test_two_pods_lose_their_disks_and_three_ranks_resume_bare(proxy, url, tmp_path):
    saved = on_pods(2, proxy, train_under_ddp, tmp_path / "disks", url)
    shutil.rmtree(tmp_path / "disks")
    assert on_pods(3, proxy, resume_bare, tmp_path / "disks", url) == [saved[0]] * 3
    with cairn.Store(url) as archive:
        assert [version.iteration for version in archive.history()] == [3, 2, 1]
        assert archive.verify().versions == 3


def rows(ranks, seed):
    whole = torch.randn(48, MIB // 4, generator=torch.Generator().manual_seed(seed))
    mesh = init_device_mesh("cpu", (ranks,))
    return {"rows": distribute_tensor(whole, mesh, [Shard(0)])}


def save_rows(_rank, url):
    with cairn.Store(url) as store:
        store.save(1, rows(2, seed=1))


def load_rows(_rank, url):
    state = rows(3, seed=2)
    with cairn.Store(url) as store:
        store.load(state)
    assert torch.equal(state["rows"].to_local(), rows(3, seed=1)["rows"].to_local())


def test_every_rank_uploads_and_a_resharding_load_reads_only_its_share(proxy, url):
    on_pods(2, proxy, save_rows, url)
    uploads = {each.key for each in proxy.restart() if each.action == "CompleteMultipartUpload"}
    assert len(uploads) == 2
    on_pods(3, proxy, load_rows, url)
    reads = [each.sent_back for each in proxy.restart() if each.key in uploads]
    # Two ranks fetch each of the two chunks that a boundary cuts, and all fetch the seals.
    assert 47 * MIB < sum(reads) < 52 * MIB, reads
    assert len(reads) < 20


def test_a_load_of_one_tensor_reads_only_that(proxy, url):
    state = {str(i): torch.randn(MIB // 2) for i in range(16)}
    with cairn.Store(url) as store:
        store.save(1, state)
    proxy.restart()
    part = {"7": torch.zeros(MIB // 2)}
    with cairn.Store(url) as store:
        store.load(part)
    assert torch.equal(part["7"], state["7"])
    assert sum(each.sent_back for each in proxy.restart()) < 2.5 * MIB


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_the_dcp_plugin_takes_a_url(url):
    saved, loaded = Net(1).state_dict(), Net(2).state_dict()
    dcp.save(saved, **cairn.dcp.plugin(url, save=1))
    dcp.load(loaded, **cairn.dcp.plugin(url, load="latest"))
    assert frozen(loaded) == frozen(saved)


def test_only_an_empty_prefix_means_no_checkpoint_yet(proxy, url, tmp_path):
    state = {"x": torch.zeros(3)}
    with cairn.Store(url) as store, pytest.raises(cairn.EmptyError):
        store.load(state)
    missing = "s3://absent/run"
    for path, options in (missing, {}), (tmp_path, {"archive": missing}):
        with pytest.raises(cairn.Error, match='the bucket "absent" does not exist') as raised:
            cairn.Store(path, **options).load(state)
        assert not isinstance(raised.value, cairn.EmptyError | cairn.NotFoundError)


def test_a_url_never_becomes_a_local_folder(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(cairn.InvalidError, match="pathlib"):
        cairn.Store(type(tmp_path)(url))
    with cairn.Store(url) as store:
        store.save(1, {"x": torch.zeros(3)})
        with pytest.raises(cairn.InvalidError, match="not to a URL"):
            store.export(f"{url}/export/model.safetensors")
    assert os.listdir() == []


def save_while_loaders_fork(_rank, url):
    state = {"x": torch.randn(10 * MIB)}
    with cairn.Store(url) as store:
        for step in (1, 2):
            store.save_async(step, {"x": state["x"] + step})
            loader = torch.utils.data.DataLoader(
                range(8), num_workers=2, multiprocessing_context="fork"
            )
            assert sum(loader) == 28
        # A child may also use a store of its own.
        store.wait()
        if (child := os.fork()) == 0:
            os._exit(len(cairn.Store(url, local=True).history()))
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
        assert torch.equal(store.read()["x"], state["x"] + 2)


def test_forked_data_loaders_disturb_nothing(proxy, url):
    on_pods(1, proxy, save_while_loaders_fork, url)


def test_botocore_supplies_and_renews_the_credentials_of_a_role(server, proxy, url):
    if server.kind != "minio":
        pytest.skip("only MinIO issues temporary credentials")
    issued = []

    def issue(_request):
        issued.append(server.temporary_credentials())
        return Reply(200, json.dumps({**issued[-1], "Token": issued[-1]["SessionToken"]}).encode())

    with Proxy(server, checks=False) as agent:
        agent.fault = issue
        os.environ["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = agent.endpoint
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "CAIRN_CREDENTIAL_PROCESS"):
            del os.environ[name]
        with cairn.Store(url) as store:
            store.save(1, {"x": torch.zeros(3)})
            (old,) = {each.headers["x-amz-security-token"] for each in proxy.restart()}
            expired = error(400, "ExpiredToken")
            proxy.fault = lambda each: expired if old in each.headers.values() else None
            store.save(2, {"x": torch.ones(3)})
    assert [old, proxy.requests[-1].headers["x-amz-security-token"]] == [
        each["SessionToken"] for each in issued
    ]


def botocore_signature(request, credentials, region):
    names = request.headers["authorization"].partition("SignedHeaders=")[2].partition(",")[0]
    headers = {name: request.headers[name] for name in names.split(";")}
    # From the decoded key and query, so that Cairn's encoding is compared too.
    path = botocore.auth.quote(f"/{BUCKET}/{request.key}".removesuffix("/"), safe="/~")
    theirs = botocore.awsrequest.AWSRequest(
        request.method, f"http://{headers['host']}{path}", headers, params=request.query
    )
    theirs.context["timestamp"] = headers["x-amz-date"]
    signer = botocore.auth.S3SigV4Auth(credentials, "s3", region)
    signature = signer.signature(
        signer.string_to_sign(theirs, signer.canonical_request(theirs)), theirs
    )
    return f"Credential={signer.scope(theirs)}, SignedHeaders={names}, Signature={signature}"


def test_signatures_equal_those_of_botocore_on_random_requests(server, proxy):
    chance = random.Random(0)

    def word(letters):
        return "".join(chance.choices(letters, k=chance.randint(1, 30)))

    def compare(request):
        ours = request.headers["authorization"].removeprefix("AWS4-HMAC-SHA256 ")
        pairs.append((ours, botocore_signature(request, keys, region)))
        request.headers.pop("x-amz-security-token", None)
        return request.forward(sign_again=True)

    pairs = []
    proxy.fault = compare
    printable = [chr(code) for code in range(33, 127)]
    in_keys = [*(letter for letter in printable if letter not in "/\\"), *" é日😀"]
    for number in range(20):
        region = word("abcxyz-019")
        token = word(printable) if number % 2 else None
        keys = botocore.credentials.Credentials(word("ABCXYZ019"), word(printable), token)
        os.environ["AWS_REGION"] = region
        os.environ["AWS_ACCESS_KEY_ID"] = keys.access_key
        os.environ["AWS_SECRET_ACCESS_KEY"] = keys.secret_key
        os.environ["AWS_SESSION_TOKEN"] = token or ""
        with cairn.Store(f"s3://{BUCKET}/a{word(in_keys)}a/b{word(in_keys)}b") as store:
            store.save(1, {"x": torch.zeros(3 * MIB if number < 2 else 3)})
            store.read()
    assert len({each.action for each in proxy.restart()}) >= 7
    assert len(pairs) > 200
    assert [ours for ours, _ in pairs] == [theirs for _, theirs in pairs]
