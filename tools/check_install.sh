#!/usr/bin/env bash
# What a stranger does: installs givekws in a new environment outside the checkout, writes a recipe, and runs it with
# no network on the miniature corpus. Whisper must be cached, as it is after the tests.
#   tools/check_install.sh [--git]     from a wheel of the working tree, or from the last commit by its git URL
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
place="$scratch/a stranger's folder"
mkdir -p "$place/source"
cd "$place"
python=$("$root/tools/find_python.sh")
"$python" -m venv venv

if [ "${1-}" = --git ]; then
    package="givekws[mini,crop] @ git+file://localhost${root// /%20}"
else
    git -C "$root" ls-files -z --cached --others --exclude-standard | tar -C "$root" --null -T - -c | tar -x -C source
    venv/bin/python -m pip wheel --quiet --no-deps ./source
    package="$(echo givekws-*.whl)[mini,crop]"
fi
rm -r source
venv/bin/python -m pip install --quiet --no-compile "$package"  # without constraints, so with the newest libraries

venv/bin/givekws new-recipe recipe
brief=(--set visual_encoder_conf.epochs=2 --set training.epochs=1 --set noise.copies=1 --set 'noise.eval_snrs=[-5]')
HF_HUB_OFFLINE=1 PATH=/usr/bin:/bin recipe/run.sh --tag brief "${brief[@]}"
grep -q eval_blind recipe/mini/exp/brief/RESULTS.md
venv/bin/givekws check-plugin "$(venv/bin/givekws new-plugin matcher mine)"
