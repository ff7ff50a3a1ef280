#!/usr/bin/env bash
# The six stages of every recipe. Each step decides for itself what is up to date, so running again is cheap.
# A recipe's run.sh calls this with its own defaults. Every option but the two below goes to the steps.
set -euo pipefail

stage=1
stop_stage=6
options=()
recipe=$(dirname "$0")

while [ $# -gt 0 ]; do
    case $1 in
        --stage=* | --stop[-_]stage=*) set -- "${1%%=*}" "${1#*=}" "${@:2}"; continue ;;
        --stage) stage=${2-}; shift ;;
        --stop[-_]stage) stop_stage=${2-}; shift ;;
        -h | --help) exec givekws stage --help ;;
        *) options+=("$1") ;;
    esac
    shift || true
done
if ! [[ $stage =~ ^-?[0-9]+$ && $stop_stage =~ ^[0-9]+$ ]] || ((stage > 6 || stop_stage < 1 || stage > stop_stage)); then
    echo "run.sh: error: --stage '$stage' to --stop-stage '$stop_stage' holds none of the stages 1 to 6" >&2
    exit 2
fi
options+=(--stages "$stage" "$stop_stage")  # the first step checks what all of them will need

runs() {
    ((stage <= $1 && $1 <= stop_stage)) && echo "== Stage $1: $2" >&2
}

if runs 1 "data directories"; then
    "$recipe/steps/prepare_data.sh" "${options[@]}"
fi

if runs 2 "alignment"; then
    "$recipe/steps/align.sh" "${options[@]}"
fi

if runs 3 "features"; then
    "$recipe/steps/make_feats.sh" "${options[@]}"
fi

if runs 4 "training"; then
    "$recipe/steps/train.sh" "${options[@]}"
fi

if runs 5 "decoding"; then
    "$recipe/steps/decode.sh" "${options[@]}"
fi

if runs 6 "scoring"; then
    "$recipe/local/score.sh" "${options[@]}"
fi
