#!/usr/bin/env bash
# Makes tools/venv and installs this checkout in it. Does nothing when that is up to date.
#   tools/setup.sh [--dev]     --dev adds what the tests and linters need; PYTHON names the interpreter
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
venv=$root/tools/venv
python=${PYTHON:-python3}
extras=mini,crop
[ "${1-}" != --dev ] || extras=mini,crop,dev

# The mark is written last, so a set-up that broke off runs again. A moved checkout needs a new environment.
state="$root $(cat "$root/pyproject.toml" "$root/tools/constraints.txt" | cksum)"
case $(cat "$venv/installed" 2> /dev/null) in
    "$state $extras" | "$state mini,crop,dev") exit 0 ;;
    "$state mini,crop") ;;
    *)
        if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "setup.sh: error: givekws needs Python 3.11 or later. Name one with PYTHON=/path/to/python." >&2
            exit 1
        fi
        "$python" -m venv --clear "$venv"
        ;;
esac

echo "Installing givekws in $venv. This takes a few minutes, once." >&2
cd "$root"
"$venv/bin/python" -m pip install --quiet --constraint tools/constraints.txt --editable ".[$extras]" >&2
echo "$state $extras" > "$venv/installed"
