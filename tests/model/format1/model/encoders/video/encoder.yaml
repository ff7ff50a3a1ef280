stream: video
name: lipreader
options:
  dim: 8
  epochs: 0
  lr: 0.003
  max_clips: 20000
  seed: 0
output_dim: 8
rate: 25.0
outside_weights: null
fingerprint: 0527a1c26bb4b4a5
