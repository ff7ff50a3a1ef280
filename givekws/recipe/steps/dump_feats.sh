#!/usr/bin/env bash
# Usage: steps/dump_feats.sh [options] <data> <dump>
#  e.g.: steps/dump_feats.sh --train-config best.yaml data dump
# Stage 3: encodes every set of <data> in every condition, into <dump>/<set>-<stream>-*/feats.scp.
# The options are those of run.sh.
# shellcheck source=givekws/recipe/utils/enter.sh
. "$(dirname "$(readlink -f "$0")")/../utils/enter.sh"
[ $# -ge 2 ] || exec "$0"
exec givekws stage features --recipe "$recipe" --stages 3 3 "${@:1:$#-2}" \
    --data-dir "${*: -2:1}" --dump-dir "${*: -1}"
