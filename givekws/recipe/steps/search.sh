#!/usr/bin/env bash
# Usage: steps/search.sh [options] <model> <data-dir> <search-dir>
#  e.g.: steps/search.sh --keywords kwlist.xml exp/give/model data/meetings exp/give/search_meetings
# Finds keywords in recordings of any length, into <search-dir>/hits.txt, hits.json, hits.ctm and kwslist.xml.
# Options, and more under 'givekws search --help':
#   --nj <nj>            # parallel jobs (default: 1)
#   --cmd <cmd>          # how to run them, such as run.pl or "queue.pl --mem 8G" (default: from cmd.sh)
#   --keywords <file>    # a keyword on each line, or NIST's kwlist
#   --enroll-dir <dir>   # a data directory of spoken examples
#   --false-alarms <n>   # for a keyword in an hour of speech (default: 10)
# shellcheck source=givekws/recipe/utils/enter.sh
. "$(dirname "$(readlink -f "$0")")/../utils/enter.sh"
exec givekws search "$@"
