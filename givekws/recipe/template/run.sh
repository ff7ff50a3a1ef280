#!/usr/bin/env bash
# ./run.sh --corpus DIR [--noise DIR]. Until a corpus is given, a miniature, synthetic one stands in.
set -euo pipefail
recipe=$(dirname "$(readlink -f "$0")")
# shellcheck source=tools/path.sh
. "$recipe/path.sh"
# shellcheck source=givekws/recipe/cmd.sh
. "$recipe/cmd.sh"
exec "$recipe/stages.sh" --recipe "$recipe" --layout custom --default-config give.yaml \
    --audio-config text_audio.yaml --miniature-config mini.yaml "$@"
