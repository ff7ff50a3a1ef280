# GIVE-KWS with the paper's training settings on the corpus's own pairs. The lip encoder is trained on the corpus.
aligner: sphinx
text_encoder: g2p
audio_encoder: whisper
visual_encoder: lipreader
fusion: give
matcher: xeq
network: {dim: 128}
objectives: {detection: 1.0, alignment: 0.5, contrastive: 0.1}
noise: {share: 0.8, train_snrs: [-10, -5, 0, 3, 6, 9], copies: 3, eval_snrs: [5, 0, -5, -10], seed: 0}
training: {optimizer: sgd, lr: 0.01, halve_every: 2, batch_size: 128, epochs: 3, pairs: trials, seed: 0}
