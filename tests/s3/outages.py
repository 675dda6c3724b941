"""outages.py COMMAND... runs a command behind a proxy, which fails every request for as long as
the file that CAIRN_TEST_OUTAGE names says "failing" or "missing"."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from proxy import Proxy, error
from server import Client, use

# Errors that are not retried, so that an outage ends exactly when the test says.
FAULTS = {"failing": error(403, "AccessDenied"), "missing": error(404, "NoSuchBucket")}

server = Client(int(os.environ["AWS_ENDPOINT_URL"].rpartition(":")[2]), "")
with tempfile.NamedTemporaryFile() as outage, Proxy(server) as proxy:
    proxy.fault = lambda _: FAULTS.get(Path(outage.name).read_text())
    use(proxy.endpoint)
    os.environ["CAIRN_TEST_OUTAGE"] = outage.name
    status = subprocess.run(sys.argv[1:], check=False).returncode
sys.exit(status or "\n".join(proxy.rules.breaches) or 0)
