# A small system for the miniature corpus, which stands in until --corpus is given.
base: give.yaml
visual_encoder_conf: {dim: 128, epochs: 12}
fusion_conf: {expansion: 1}
noise: {copies: 2}
training: {optimizer: adamw, lr: 0.001, clip_norm: 5, halve_every: 3}
