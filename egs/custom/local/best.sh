#!/usr/bin/env bash
# best.yaml beside GIVE-KWS and the system without video, and then with each of its parts taken out, for one seed.
#   local/best.sh --corpus DIR [--noise DIR] [--seeds 3]
recipe=$(dirname "$(readlink -f "$0")")/..
# shellcheck source=givekws/recipe/utils/study.sh
. "$recipe/utils/study.sh"

scoring=(--conditions "$recipe/local/faults.yaml")
system best --train-config best.yaml
system search --train-config search.yaml
seeds=1 system without_floor --train-config best.yaml --set network.video_floor=null

scoring=()
system give --train-config give.yaml
system give_adamw --train-config give_adamw.yaml
system text_audio --train-config text_audio.yaml

without() {
    local setting overrides=()
    for setting in "${@:2}"; do overrides+=(--set "$setting"); done
    seeds=1 system "without_$1" --train-config best.yaml "${overrides[@]}"
}
without monotonic matcher=xeq
without evidence network.combine=learned network.video_floor=null
without linear network.projection=mlp network.shared_layers=2
without stem audio_encoder_conf.with_stem=false
without faults conditions.train_{late,early,dropped,covered}.train_share=0
without copies noise.copies=3
without targets training.{target_share=0.2,hard_share=0.5,epochs=6,halve_every=2}
without temperature objectives.contrastive=0.1 objectives_conf.contrastive.temperature=1
without adamw training.{optimizer=sgd,lr=0.01,weight_decay=0,clip_norm=20}

compare --contrast give_adamw give
