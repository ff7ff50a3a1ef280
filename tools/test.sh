#!/usr/bin/env bash
# Runs the tests, after setting up all that they need. Arguments go to pytest.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
if [ -n "${GIVEKWS_TEST_DATA-}" ]; then
    GIVEKWS_TEST_DATA=$(cd "$GIVEKWS_TEST_DATA" && pwd)
fi
"$root/tools/setup.sh" --dev
cd "$root"
PATH=$root/tools/venv/bin:$PATH exec python -m pytest "$@"
