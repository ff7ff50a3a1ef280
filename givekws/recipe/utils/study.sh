# shellcheck shell=bash
# Sourced by a recipe's local/study.sh, which sets $recipe, calls `system` for each one, and then `compare`.
set -euo pipefail
seeds=1
out=
options=()
comparing=()
scoring=(--conditions "${recipe:?}/local/conditions.yaml" --probe)  # a study may set its own
while [ $# -gt 0 ]; do
    case $1 in
        --seeds=* | --out=* | --resamples=*) set -- "${1%%=*}" "${1#*=}" "${@:2}"; continue ;;
        --seeds) seeds=${2-}; shift ;;
        --out) out=${2-}; shift ;;
        --resamples) comparing+=("$1" "${2-}"); shift ;;
        --with[-_]clips) comparing+=(--with-clips) ;;
        -h | --help)
            echo "usage: local/study.sh [--seeds 1] [--out DIR] [--resamples N] [--with-clips] [options of run.sh]"
            exit ;;
        --tag* | --train[-_]config* | --model* | --stop[-_]stage*)
            echo "study.sh: error: $1 does not apply to a study. Its systems are listed in $0." >&2
            exit 2 ;;
        *) options+=("$1") ;;
    esac
    shift || true
done
if ! [[ $seeds =~ ^[1-9][0-9]*$ ]]; then
    echo "study.sh: error: --seeds '$seeds': expected a whole number from 1 up" >&2
    exit 2
fi
# shellcheck source=tools/path.sh
. "$recipe/path.sh"
listing=$(mktemp)
trap 'rm -f "$listing"' EXIT

# system TAG [options of run.sh]: trains it with each seed, unless that is done, and scores it.
system() {
    local seed own
    for ((seed = 0; seed < seeds; seed++)); do
        own=(--tag "$1")
        ((seed == 0)) || own=(--tag "$1_seed$seed" --set "training.seed=$seed")
        echo "==== ${own[1]}" >&2
        "$recipe/run.sh" ${scoring[@]+"${scoring[@]}"} --list-in "$listing" \
            ${options[@]+"${options[@]}"} "${@:2}" "${own[@]}" >&2
    done
}

# compare [options of givekws compare]: the first system is the baseline. By default it writes study/ beside exp/.
compare() {
    local experiment experiments=()
    while IFS= read -r experiment; do experiments+=("$experiment"); done < "$listing"
    givekws compare "${experiments[@]}" --out "${out:-${experiments[0]%/exp/*}/study}" ${comparing[@]+"${comparing[@]}"} "$@"
}
