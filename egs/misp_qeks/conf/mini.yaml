# A small system for the miniature corpus, or for a first try on a sample of the real one. It needs no outside lip weights.
base: give_avhubert.yaml
aligner: sphinx
audio_encoder_conf: {exact: false}
visual_encoder: lipreader
visual_encoder_conf: {dim: 128, epochs: 12}
fusion_conf: {expansion: 1}
objectives_conf: {detection: {heads: all}, contrastive: {temperature: 0.1}}
noise: {copies: 2}
training: {optimizer: adamw, lr: 0.001, batch_size: 64, epochs: 6, halve_every: 3, drop_video: 0.3}
