# GIVE-KWS with a lip encoder that is trained on the corpus. docs/configuration.md lists every key.
aligner: sphinx
text_encoder: g2p
audio_encoder: whisper
visual_encoder: lipreader
fusion: give
matcher: xeq
network: {dim: 128}
objectives: {detection: 1.0, alignment: 0.5, contrastive: 0.1}
# The next line, batch_size, clip_norm and drop_video are not the paper's. Without them, the audio is learnt so slowly
# on a small corpus that the system ends up reading the lips alone.
objectives_conf: {contrastive: {temperature: 0.1}}
noise: {share: 0.8, train_snrs: [-10, -5, 0, 3, 6, 9], copies: 3, eval_snrs: [5, 0, -5, -10], seed: 0}
training:
  optimizer: sgd
  lr: 0.01
  halve_every: 2
  batch_size: 64
  clip_norm: 20
  epochs: 6
  drop_video: 0.3   # with which the same model also serves queries without video
  seed: 0
