# Text and audio alone.
base: give_avhubert.yaml
visual_encoder: none
fusion: none
objectives: {alignment: 0}
