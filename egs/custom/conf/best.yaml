# Our most accurate system. It has give.yaml's frozen encoders and number of training pairs, and other parts above them.
# docs/best.md says what each part is worth.
base: give.yaml
audio_encoder_conf: {with_stem: true}
fusion: none
matcher: monotonic
network: {projection: linear, shared_layers: 0, combine: evidence, video_floor: -5}
objectives: {alignment: 0, contrastive: 0.2}
noise: {copies: 6}
conditions:
  # Slight faults in the training queries' video, so that it is not easier than new video.
  train_late: {video_delay: 0.04, train_share: 0.15, scored: false}
  train_early: {video_delay: -0.04, train_share: 0.15, scored: false}
  train_dropped: {dropped: 0.2, train_share: 0.15, scored: false}
  train_covered: {covered: 0.15, train_share: 0.15, scored: false}
training:
  optimizer: adamw
  lr: 0.0015
  weight_decay: 0.05
  halve_every: 4
  clip_norm: 5
  target_share: 0.5   # an epoch has one target for each clip, so 15 of these are 6 of give.yaml's
  hard_share: 0.4
  epochs: 15
  drop_video: 0
