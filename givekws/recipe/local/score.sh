#!/usr/bin/env bash
# Usage: local/score.sh [options] <data-dir> <decode-dir>
#  e.g.: local/score.sh data/test exp/give/decode_test
# Prints AUC and EER, also by speaker, and keeps them in <decode-dir>/results. For a search's folder it gives ATWV
# instead, against <data-dir>/words.ctm. Options go to 'givekws score' or 'givekws score-search'.
# shellcheck source=givekws/recipe/utils/enter.sh
. "$(dirname "$(readlink -f "$0")")/../utils/enter.sh"
[ "$1" != --cmd ] || shift 2  # as in Kaldi; scoring needs no jobs
[ $# -ge 2 ] || exec "$0"
data=${*: -2:1}
decoded=${*: -1}

if [ -f "$decoded/kwslist.xml" ]; then
    [ ! -f "$data/segments" ] || set -- --segments "$data/segments" "$@"
    results=$(givekws score-search "${@:1:$#-2}" "$data/words.ctm" "$decoded")
else
    [ ! -s "$data/utt2spk" ] || set -- --utt2spk "$data/utt2spk" "$@"
    [ ! -f "$decoded/trials" ] || data=$decoded
    results=$(givekws score "${@:1:$#-2}" "$data/trials" "$decoded/scores")
fi
echo "$results" | tee "$decoded/results"
