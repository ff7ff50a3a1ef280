#!/usr/bin/env bash
# Usage: steps/score_sets.sh [options] <data> <dump> <exp>
#  e.g.: steps/score_sets.sh --train-config best.yaml data dump exp/best
# Stage 6: measures the scores in <exp>/decode, into <exp>/results.json and RESULTS.md.
# The options are those of run.sh.
# shellcheck source=givekws/recipe/utils/enter.sh
. "$(dirname "$(readlink -f "$0")")/../utils/enter.sh"
[ $# -ge 3 ] || exec "$0"
exec givekws stage score --recipe "$recipe" --stages 6 6 "${@:1:$#-3}" \
    --data-dir "${*: -3:1}" --dump-dir "${*: -2:1}" --exp-dir "${*: -1}"
