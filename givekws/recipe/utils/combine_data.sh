#!/usr/bin/env bash
# Usage: utils/combine_data.sh <dest-dir> <src-dir>...
# Joins data directories into one. An id may be in several only where it stands for the same thing.
# shellcheck source=givekws/recipe/utils/enter.sh
. "$(dirname "$(readlink -f "$0")")/../utils/enter.sh"
exec givekws combine-data "$@"
