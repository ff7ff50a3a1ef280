# GIVE-KWS as the paper trains it. Meta's AV-HuBERT weights, fetched on first use, are for non-commercial use only.
aligner: mfa
text_encoder: g2p
audio_encoder: whisper
audio_encoder_conf: {exact: true}
visual_encoder: avhubert
fusion: give
fusion_conf: {heads: 6, expansion: 4}
matcher: xeq
network: {dim: 128}
objectives: {detection: 1.0, alignment: 0.5, contrastive: 0.1}
objectives_conf: {detection: {heads: scoring}}   # equation 4 has one detection loss
noise: {share: 0.8, train_snrs: [-10, -5, 0, 3, 6, 9], copies: 3, eval_snrs: [5, 0, -5, -10], seed: 0}
training: {optimizer: sgd, lr: 0.01, halve_every: 2, batch_size: 128, epochs: 3, pairs: trials, keep: last, seed: 0}
