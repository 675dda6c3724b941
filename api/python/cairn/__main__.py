"""The `cairn` command, which is the C program that the package carries."""

import os
import signal
import sys

from ._capi import library_path
from ._credentials import offer_botocore


def main() -> None:
    program = library_path().absolute().parent.parent / "bin" / "cairn"
    # Python ignores these, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    offer_botocore()
    try:
        os.execv(program, ["cairn", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"cairn: cannot run {program}: {error.strerror}")


if __name__ == "__main__":
    main()
