# shellcheck shell=bash
# Source this to put givekws on PATH. Unless it is there already, the first use sets up tools/venv.
if ! command -v givekws > /dev/null; then
    givekws_tools=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
    "$givekws_tools/setup.sh" || return
    export PATH=$givekws_tools/venv/bin:$PATH
fi
