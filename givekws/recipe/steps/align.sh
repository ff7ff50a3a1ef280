#!/usr/bin/env bash
# Usage: steps/align.sh [options] [<model>] <data-dir> <ali-dir>
#  e.g.: steps/align.sh --nj 4 data/train exp/train_ali
# Finds phone and word times, into <ali-dir>/phones.ctm, words.ctm and failed.
# Options, and more under 'givekws align --help':
#   --nj <nj>            # parallel jobs (default: 1)
#   --cmd <cmd>          # how to run them, such as run.pl or "queue.pl --mem 8G" (default: from cmd.sh)
#   --set <key>=<value>  # such as aligner=mfa (default: the model's, or sphinx and g2p)
# shellcheck source=givekws/recipe/utils/enter.sh
. "$(dirname "$(readlink -f "$0")")/../utils/enter.sh"
exec givekws align "$@"
