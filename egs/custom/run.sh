#!/usr/bin/env bash
# Any corpus of Kaldi data directories: ./run.sh --corpus DIR [--noise DIR]
set -euo pipefail
recipe=$(dirname "$(readlink -f "$0")")
# shellcheck source=tools/path.sh
. "$recipe/path.sh"
# shellcheck source=givekws/recipe/cmd.sh
. "$recipe/cmd.sh"
exec "$recipe/stages.sh" --recipe "$recipe" --layout custom --default-config give.yaml \
    --audio-config text_audio.yaml "$@"
