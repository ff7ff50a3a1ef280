#!/usr/bin/env bash
# Phrases from LibriSpeech, in the manner of LibriPhrase: ./run.sh --corpus DIR [--noise DIR]
set -euo pipefail
recipe=$(dirname "$(readlink -f "$0")")
# shellcheck source=tools/path.sh
. "$recipe/path.sh"
# shellcheck source=givekws/recipe/cmd.sh
. "$recipe/cmd.sh"
exec "$recipe/stages.sh" --recipe "$recipe" --layout librispeech --default-config text_audio.yaml "$@"
