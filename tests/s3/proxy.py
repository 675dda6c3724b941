"""A loopback proxy in front of an S3 server. It records requests, makes them fail as a test says,
and holds them to the rules that AWS and R2 enforce and the test servers do not."""

import base64
import contextlib
import hashlib
import http.client
import re
import socket
import ssl
import struct
import threading
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote
from xml.etree import ElementTree

from server import BUCKET, signed

SMALLEST_PART = 5 << 20


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut_at: int | None = None
    """Reset the connection after this many bytes of the body."""


RESET = Reply(0)
"""No reply: the connection is reset."""


def error(status, code, message="injected", **headers):
    body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Reply(status, f'<?xml version="1.0" encoding="UTF-8"?>\n{body}'.encode(), headers)


@dataclass
class Request:
    number: int
    method: str
    target: str
    headers: dict
    body: bytes
    server_port: int
    sent_back: int = 0
    """Bytes in the body of the reply."""

    @property
    def key(self):
        return unquote(self.target.partition("?")[0]).removeprefix(f"/{BUCKET}").lstrip("/")

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    @property
    def action(self):
        """Its name in S3's documentation."""
        if "uploads" in self.query:
            return "CreateMultipartUpload" if self.key else "ListMultipartUploads"
        if "uploadId" in self.query:
            names = {"PUT": "UploadPart", "POST": "CompleteMultipartUpload"}
            return names.get(self.method, "AbortMultipartUpload")
        return f"{self.method.title()}Object" if self.key else "ListObjectsV2"

    def forward(self, *, sign_again=False):
        headers = signed(self.method, self.target, self.headers) if sign_again else self.headers
        link = http.client.HTTPConnection("127.0.0.1", self.server_port, timeout=100)
        with contextlib.closing(link):
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                link.request(self.method, self.target, self.body or None, headers)
            reply = link.getresponse()
            headers = {name.lower(): value for name, value in reply.getheaders()}
            return Reply(reply.status, reply.read(), headers)


class Rules:
    """What AWS would refuse, as a list of `breaches`."""

    def __init__(self):
        self.breaches = []
        self._has_checksums = {}
        self._part_sizes = {}

    def check(self, request):
        faults = [*self._check_headers(request), *self._check_upload(request)]
        self.breaches += [f"{request.method} {request.target}: {fault}" for fault in faults]

    def _check_headers(self, request):
        headers, body = request.headers, request.body
        names = re.search("SignedHeaders=([^,]*)", headers.get("authorization", "SignedHeaders="))
        for name in headers:
            if (name == "host" or name.startswith("x-amz-")) and name not in names[1].split(";"):
                yield f"{name} is not signed"
        payload = headers.get("x-amz-content-sha256")
        if payload == "UNSIGNED-PAYLOAD":
            crc = base64.b64encode(struct.pack(">I", zlib.crc32(body))).decode()
            if headers.get("x-amz-checksum-crc32") != crc:
                yield "nothing protects the body"
        elif payload != hashlib.sha256(body).hexdigest():
            yield "x-amz-content-sha256 is missing or wrong"
        if request.method in ("PUT", "POST") and "content-length" not in headers:
            yield "it has no Content-Length"
        if "form-urlencoded" in headers.get("content-type", ""):
            yield "its body would be read as a form"
        if headers.get("if-none-match", "*") != "*":
            yield "If-None-Match must be *"

    def _check_upload(self, request):
        if request.action == "CreateMultipartUpload":
            self._has_checksums[request.key] = "x-amz-checksum-algorithm" in request.headers
        has_checksums = self._has_checksums.get(request.key)
        sizes = self._part_sizes.setdefault(request.query.get("uploadId"), {})
        if request.action == "UploadPart":
            sizes[int(request.query["partNumber"])] = len(request.body)
            if has_checksums != ("x-amz-checksum-crc32" in request.headers):
                yield "the part's checksum is not the one that the upload announced"
        if request.action == "CompleteMultipartUpload":
            parts = ElementTree.fromstring(request.body).findall("{*}Part")
            numbers = [int(part.findtext("{*}PartNumber")) for part in parts]
            if numbers != list(range(1, len(sizes) + 1)):
                yield "the parts are not listed in order from 1"
            if any(bool(part.findtext("{*}ChecksumCRC32")) != has_checksums for part in parts):
                yield "the parts' checksums are not those that the upload announced"
            full = {sizes[number] for number in numbers[:-1]}
            if len(full) > 1 or any(size < SMALLEST_PART for size in full):
                yield f"the parts have the sizes {sizes}"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        length = int(headers.get("content-length", 0))
        body = self.rfile.read(length)
        reply = RESET
        if len(body) == length:
            reply = self.server.proxy.answer(self.command, self.path, headers, body)
        if reply is not RESET:
            self.send_response_only(reply.status)
            length = reply.headers.get("content-length", 0) if self.command == "HEAD" else None
            for name, value in reply.headers.items():
                if name not in ("content-length", "transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.send_header("content-length", length or len(reply.body))
            self.end_headers()
            self.wfile.write(reply.body[: reply.cut_at])
        if reply is RESET or reply.cut_at is not None:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve  # noqa: N815


class _Listener(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        """Clients that are killed, or that refuse a certificate, hang up."""
        with contextlib.suppress(OSError):
            raise


class Proxy:
    """Use it in a `with` statement. `fault` is called with each request, and returns the reply to
    give or None for the server's. With a `certificate`, a PEM file with its key, it speaks TLS."""

    def __init__(self, server, certificate=None, *, checks=True):
        self.fault = None
        self.requests = []
        self.rules = Rules()
        self._checks = checks
        self._server_port = server.port
        self._mutex = threading.Condition()
        self._busy = 0
        self._listener = _Listener(("127.0.0.1", 0), _Handler)
        self._listener.proxy = self
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate)
            self._listener.socket = tls.wrap_socket(self._listener.socket, server_side=True)
        self.port = self._listener.server_port
        self.endpoint = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._listener.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown()
        self._listener.server_close()

    def answer(self, method, target, headers, body):
        with self._mutex:
            request = Request(len(self.requests), method, target, headers, body, self._server_port)
            self.requests.append(request)
            self._busy += 1
        try:
            if self._checks:
                self.rules.check(request)
            reply = (self.fault and self.fault(request)) or request.forward()
            request.sent_back = len(reply.body)
            return reply
        finally:
            request.body = b""
            with self._mutex:
                self._busy -= 1
                self._mutex.notify_all()

    def restart(self, fault=None):
        """Wait for the requests under way. Return all so far, and count from 0 again."""
        with self._mutex:
            self._mutex.wait_for(lambda: self._busy == 0)
            self.fault = fault
            requests, self.requests = self.requests, []
        return requests
