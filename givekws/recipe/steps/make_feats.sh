#!/usr/bin/env bash
# Usage: steps/make_feats.sh [options] <model> <data-dir> <feats-dir>
#  e.g.: steps/make_feats.sh --nj 4 exp/give/model data/test feats/test
# Dumps each stream with the model's encoders, into <feats-dir>/feats_<stream>.scp.
# Options, and more under 'givekws make-feats --help':
#   --nj <nj>            # parallel jobs (default: 1)
#   --cmd <cmd>          # how to run them, such as run.pl or "queue.pl --mem 8G" (default: from cmd.sh)
#   --snr <dB> --noise <dir>  # also dump noisy queries, into feats_query_audio.scp
# shellcheck source=givekws/recipe/utils/enter.sh
. "$(dirname "$(readlink -f "$0")")/../utils/enter.sh"
exec givekws make-feats "$@"
