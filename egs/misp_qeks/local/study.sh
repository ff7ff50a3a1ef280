#!/usr/bin/env bash
# The five rows of the paper's Table 1, and its analyses:  local/study.sh --corpus DIR [--seeds 3]
recipe=$(dirname "$(readlink -f "$0")")/..
# shellcheck source=givekws/recipe/utils/study.sh
. "$recipe/utils/study.sh"

for name in text_audio xeq_cnn_resnet give_cnn_resnet xeq_avhubert give_avhubert; do
    system $name --train-config $name.yaml
done

compare --contrast give_avhubert xeq_cnn_resnet
