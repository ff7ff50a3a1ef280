#!/usr/bin/env bash
# Usage: steps/prepare_data.sh [options] <data> <dump>
#  e.g.: steps/prepare_data.sh --corpus videos --layout folder data dump
# Stage 1: reads the corpus, checks its media and merges equal clips, into <data>/<set>. Mouth crops go to <dump>.
# The options are those of run.sh.
# shellcheck source=givekws/recipe/utils/enter.sh
. "$(dirname "$(readlink -f "$0")")/../utils/enter.sh"
[ $# -ge 2 ] || exec "$0"
exec givekws stage prepare --recipe "$recipe" --stages 1 1 "${@:1:$#-2}" \
    --data-dir "${*: -2:1}" --dump-dir "${*: -1}"
