# The parts of egs/custom/conf/best.yaml above the paper's encoders, trained on as many of the corpus's pairs.
# NOT YET MEASURED on MISP-QEKS: its settings were chosen on one GRID speaker. See docs/best.md.
base: give_avhubert.yaml
audio_encoder_conf: {with_stem: true}
fusion: none
matcher: monotonic
network: {projection: linear, shared_layers: 0, combine: evidence, video_floor: -5}
objectives: {alignment: 0, contrastive: 0.2}
objectives_conf: {detection: {heads: all}, contrastive: {temperature: 0.1}}
# More noisy copies and faulty video are left out: they serve a small corpus with a lip encoder that was fitted on it.
training: {optimizer: adamw, lr: 0.0015, weight_decay: 0.05, halve_every: 1, batch_size: 64}
