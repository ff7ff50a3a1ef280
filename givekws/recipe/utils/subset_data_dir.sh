#!/usr/bin/env bash
# Usage: utils/subset_data_dir.sh [--first|--last|--shortest|--speakers|--per-spk] <src-dir> <num-utt> <dest-dir>
#    or: utils/subset_data_dir.sh --utt-list <file> <src-dir> <dest-dir>
#    or: utils/subset_data_dir.sh --spk-list <file> <src-dir> <dest-dir>
# Copies a part of a data directory, by default spread evenly over it, with the trials that lie within that part.
# shellcheck source=givekws/recipe/utils/enter.sh
. "$(dirname "$(readlink -f "$0")")/../utils/enter.sh"
exec givekws subset-data "$@"
