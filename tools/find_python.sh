#!/usr/bin/env bash
# Prints the interpreter to install with: PYTHON, or else the version in .python-version, or else python3.
# That version comes first because LiteRT, which finds faces, has no build for a later one.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$(cat .python-version)
names=("python$version" python3)
[ -z "${PYTHON-}" ] || names=("$PYTHON")
program="import sys; sys.exit(1) if sys.version_info < (${version/./, }) else print(sys.executable)"
for name in "${names[@]}"; do
    "$name" -c "$program" 2> /dev/null && exit
done
echo "error: givekws needs Python $version or later. Name one with PYTHON=/path/to/python." >&2
exit 1
