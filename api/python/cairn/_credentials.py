"""Lets the library use whatever credentials botocore finds: roles, single sign-on and the rest.

The library runs this file as a program whenever it has no credentials or they are about to expire.
So no thread of the engine ever calls into the trainer's interpreter. As a program it imports
nothing of Cairn's, and prints what a `credential_process` does.
"""

import importlib.util
import json
import os
import shlex
import sys


def offer_botocore() -> None:
    """Name this file as the library's last source of credentials, unless the user named one."""
    if "CAIRN_CREDENTIAL_PROCESS" not in os.environ and importlib.util.find_spec("botocore"):
        os.environ["CAIRN_CREDENTIAL_PROCESS"] = shlex.join([sys.executable, __file__])


def _main() -> None:
    from botocore.exceptions import BotoCoreError, ClientError
    from botocore.session import get_session

    try:
        found = get_session().get_credentials()
        if found is None:
            sys.exit("cairn: botocore found no credentials")
        keys = found.get_frozen_credentials()
    except (BotoCoreError, ClientError) as error:
        sys.exit(f"cairn: botocore found no credentials: {error}")
    # botocore has no public name for it. Without it, the server's refusal starts the renewal.
    expiry = getattr(found, "_expiry_time", None)
    printed = {
        "Version": 1,
        "AccessKeyId": keys.access_key,
        "SecretAccessKey": keys.secret_key,
        "SessionToken": keys.token,
        "Expiration": expiry and expiry.isoformat(),
    }
    json.dump(printed, sys.stdout)


if __name__ == "__main__":
    # This folder has modules with the names of other packages.
    sys.path = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    _main()
