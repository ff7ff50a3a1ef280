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

# Shows a command as you would type it, and runs it.
step() {
    printf '%q ' "$recipe/$1" "${@:2}" >&2
    echo >&2
    "$recipe/$1" "${@:2}"
}

# Sets $data, $dump and $exp: by default data/, dump/ and exp/<tag>/ in the work directory.
find_folders() {
    local folders
    folders=$(givekws recipe-folders "${options[@]}")
    { IFS= read -r data; IFS= read -r dump; IFS= read -r exp; } <<< "$folders"
}
find_folders

if runs 1 "data directories"; then  # the corpus -> $data/<set>
    step steps/prepare_data.sh "${options[@]}" "$data" "$dump"
    find_folders  # a corpus without video has another default configuration, and so another tag
fi

if runs 2 "alignment"; then  # $data/train -> $dump/align-*/phones.ctm
    step steps/align_train.sh "${options[@]}" "$data" "$dump"
fi

if runs 3 "features"; then  # $data/<set> -> $dump/<set>-<stream>-*/feats.scp
    step steps/dump_feats.sh "${options[@]}" "$data" "$dump"
fi

if runs 4 "training"; then  # the features of train and dev -> $exp/model
    step steps/train.sh "${options[@]}" "$data" "$dump" "$exp"
fi

if runs 5 "decoding"; then  # $exp/model and the other sets' features -> $exp/decode/<set>/<condition>/scores
    step steps/decode_sets.sh "${options[@]}" "$data" "$dump" "$exp"
fi

if runs 6 "scoring"; then  # $exp/decode -> $exp/RESULTS.md
    step steps/score_sets.sh "${options[@]}" "$data" "$dump" "$exp"
fi
