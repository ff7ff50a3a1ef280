#!/usr/bin/env bash
# Usage: utils/fix_data_dir.sh <data-dir>
# Sorts the tables, and drops repeated lines and all that lacks its recording. The old ones go to <data-dir>/.backup.
# shellcheck source=givekws/recipe/utils/enter.sh
. "$(dirname "$(readlink -f "$0")")/../utils/enter.sh"
exec givekws fix-data "$@"
