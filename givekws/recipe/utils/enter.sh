# shellcheck shell=bash
# Sourced by the scripts in steps/, utils/ and local/. Without arguments, or with --help, it prints the script's own
# header. Otherwise it reads the recipe's path.sh and cmd.sh.
set -euo pipefail
if [ $# -eq 0 ] || [ "$1" = --help ] || [ "$1" = -h ]; then
    usage=$(sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" | grep -v '^shellcheck')
    if [ $# -gt 0 ]; then echo "$usage" && exit 0; fi
    echo "$usage" >&2
    exit 1
fi
recipe=$(CDPATH='' cd "$(dirname "$0")/.." && pwd)
# shellcheck source=tools/path.sh
. "$recipe/path.sh"
# shellcheck source=givekws/recipe/cmd.sh
. "$recipe/cmd.sh"
