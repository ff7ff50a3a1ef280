#!/usr/bin/env bash
# Usage: steps/decode.sh [options] <model> <data-dir> <decode-dir>
#  e.g.: steps/decode.sh --nj 4 exp/give/model data/test exp/give/decode_test
# Scores the data's trials, into <decode-dir>/scores.
# Options, and more under 'givekws decode --help':
#   --nj <nj>            # parallel jobs (default: 1)
#   --cmd <cmd>          # how to run them, such as run.pl or "queue.pl --mem 8G" (default: from cmd.sh)
#   --keywords <file>    # score every utterance against these keywords instead
#   --enroll-dir <dir>   # or against each utterance of this data directory
#   --pooling <how>      # of the logits of a group's examples: mean (default), max or median
#   --pool-by-text       # also pool all enrolments of one text, into <decode-dir>/pooled_by_text/scores
#   --snr <dB> --noise <dir>  # add noise to the queries
# shellcheck source=givekws/recipe/utils/enter.sh
. "$(dirname "$(readlink -f "$0")")/../utils/enter.sh"
exec givekws decode "$@"
