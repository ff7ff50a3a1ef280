stream: audio
name: whisper
options:
  model: random
  exact: false
  scale: 1.0
  clean_scale: null
  with_stem: false
output_dim: 64
rate: 50.0
outside_weights: null
fingerprint: 8dbe3b43d8b37baf
