#!/usr/bin/env bash
# The paper's study on your corpus: two fusions, each on a lip encoder that knows the phones and on one that does not.
#   local/study.sh --corpus DIR [--noise DIR] [--seeds 3]
recipe=$(dirname "$(readlink -f "$0")")/..
# shellcheck source=givekws/recipe/utils/study.sh
. "$recipe/utils/study.sh"

system text_audio --train-config text_audio.yaml
system xeq_untrained --train-config xeq.yaml --set visual_encoder_conf.epochs=0
system give_untrained --train-config give.yaml --set visual_encoder_conf.epochs=0
system xeq --train-config xeq.yaml
system give --train-config give.yaml

compare --contrast give xeq_untrained
