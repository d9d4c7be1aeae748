#!/bin/bash
# The quick part of `./dev manual`: every command in the text is accounted for, and the pages that
# need no engine, network or sudo run as written.
# shellcheck source=tests/e2e/lib.sh
. "$(dirname "$0")/lib.sh"

[ -n "${PICKET_ISOLATED:-}" ] || need python3 curl jq openssl xxd time
isolate "$@"
exec python3 -B "$top/tests/manual/run.py" --here "$@"
