#!/usr/bin/env bash
# Runs the tests, after setting up all that they need. Arguments go to pytest.
# With GIVEKWS_TEST_DATA, it also runs those on real data and reference outputs, which install MFA.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
if [ -n "${GIVEKWS_TEST_DATA-}" ]; then
    GIVEKWS_TEST_DATA=$(cd "$GIVEKWS_TEST_DATA" && pwd)
fi
"$root/tools/setup.sh" --dev
cd "$root"
PATH=$root/tools/venv/bin:$PATH OMP_NUM_THREADS=1 exec python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile \
    --no-loadscope-reorder "$@"
