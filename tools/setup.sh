#!/usr/bin/env bash
# Makes tools/venv and installs this checkout in it. Does nothing when that is up to date.
#   tools/setup.sh [--dev]     --dev adds what the tests and linters need
# PYTHON names the interpreter. TORCH_BUILD (cu126, cu132 or cpu) overrules the build that suits this machine's GPUs.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
venv=$root/tools/venv
extras=mini,crop
[ "${1-}" != --dev ] || extras=mini,crop,dev

# A build that was asked for stays. Where no driver is visible, as on a login node, the last one stays too. The first
# is then pip's own choice, which on Linux is cu132.
read -r installed_build chosen_by 2> /dev/null < "$venv/torch_build" || installed_build=cu132 chosen_by=driver
if [ -n "${TORCH_BUILD-}" ]; then
    build=$TORCH_BUILD chosen_by=user
elif [ "$chosen_by" = driver ]; then
    build=$("$root/tools/torch_build.sh")
fi
build=${build:-$installed_build}
if ! [[ $build =~ ^(cpu|cu[0-9]+)$ ]]; then
    echo "setup.sh: error: TORCH_BUILD is '$build'. Expected cu126, cu132 or cpu." >&2
    exit 1
fi

# The mark is written last, so a set-up that broke off runs again. A moved checkout needs a new environment.
state="$root $build $(cat "$root/pyproject.toml" "$root/tools/constraints.txt" "$root/.python-version" | cksum)"
case $(cat "$venv/installed" 2> /dev/null) in
    "$state $extras" | "$state mini,crop,dev") exit 0 ;;
    "$state mini,crop") ;;
    *)
        python=$("$root/tools/find_python.sh")
        "$python" -m venv --clear "$venv"
        ;;
esac
echo "$build $chosen_by" > "$venv/torch_build"

echo "Installing givekws in $venv. This takes a few minutes, once." >&2
cd "$root"
install=("$venv/bin/python" -m pip install --quiet --constraint tools/constraints.txt)
if [ "$build" != cu132 ]; then
    echo "Taking torch's build $build from pytorch.org." >&2
    "${install[@]}" --index-url "https://download.pytorch.org/whl/$build" torch >&2
fi
"${install[@]}" --editable ".[$extras]" >&2
echo "$state $extras" > "$venv/installed"
