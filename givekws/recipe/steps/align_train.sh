#!/usr/bin/env bash
# Usage: steps/align_train.sh [options] <data> <dump>
#  e.g.: steps/align_train.sh --nj 4 data dump
# Stage 2: finds the phone times of <data>/train, into <dump>/align-*.
# The options are those of run.sh.
# shellcheck source=givekws/recipe/utils/enter.sh
. "$(dirname "$(readlink -f "$0")")/../utils/enter.sh"
[ $# -ge 2 ] || exec "$0"
exec givekws stage align --recipe "$recipe" --stages 2 2 "${@:1:$#-2}" \
    --data-dir "${*: -2:1}" --dump-dir "${*: -1}"
