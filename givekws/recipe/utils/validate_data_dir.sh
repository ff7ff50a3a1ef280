#!/usr/bin/env bash
# Usage: utils/validate_data_dir.sh [--no-wav] [--nj <nj>] <data-dir>
# Lists every problem in a data directory. --no-wav checks the tables without decoding audio and video.
# shellcheck source=givekws/recipe/utils/enter.sh
. "$(dirname "$(readlink -f "$0")")/../utils/enter.sh"
exec givekws validate "$@"
