# shellcheck shell=bash
# What the tests that are shell scripts begin with. They work in a scratch directory.
set -eu -o pipefail

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# Skip the test unless all these programs are there.
require() {
    for tool; do
        command -v "$tool" >/dev/null || { echo "skipped: there is no $tool" && exit 77; }
    done
}

scratch=$(mktemp -d -t cairn-test.XXXXXX)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
