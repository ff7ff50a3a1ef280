#!/usr/bin/env bash
# Usage: steps/train.sh [options] <data> <dump> <exp>
#  e.g.: steps/train.sh --train-config best.yaml data dump exp/best
# Stage 4: trains on the features in <dump>, or goes on from its checkpoint, into <exp>/model.
# The options are those of run.sh.
# shellcheck source=givekws/recipe/utils/enter.sh
. "$(dirname "$(readlink -f "$0")")/../utils/enter.sh"
[ $# -ge 3 ] || exec "$0"
exec givekws stage train --recipe "$recipe" --stages 4 4 "${@:1:$#-3}" \
    --data-dir "${*: -3:1}" --dump-dir "${*: -2:1}" --exp-dir "${*: -1}"
