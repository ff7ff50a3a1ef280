#!/usr/bin/env bash
# Usage: steps/decode_sets.sh [options] <data> <dump> <exp>
#  e.g.: steps/decode_sets.sh --train-config best.yaml data dump exp/best
# Stage 5: scores the trials of every set but train with <exp>/model, into <exp>/decode/<set>/<condition>/scores.
# The options are those of run.sh.
# shellcheck source=givekws/recipe/utils/enter.sh
. "$(dirname "$(readlink -f "$0")")/../utils/enter.sh"
[ $# -ge 3 ] || exec "$0"
exec givekws stage decode --recipe "$recipe" --stages 5 5 "${@:1:$#-3}" \
    --data-dir "${*: -3:1}" --dump-dir "${*: -2:1}" --exp-dir "${*: -1}"
