format: 1
givekws: 0.1.0
config:
  aligner: sphinx
  aligner_conf:
    beam: 1.0e-100
    word_beam: 1.0e-80
  text_encoder: lexicon
  text_encoder_conf:
    lexicon: /lexicon.txt
  audio_encoder: whisper
  audio_encoder_conf:
    model: random
    exact: false
    scale: 1.0
    clean_scale: null
    with_stem: false
  visual_encoder: lipreader
  visual_encoder_conf:
    dim: 8
    epochs: 0
    lr: 0.003
    max_clips: 20000
    seed: 0
  fusion: give
  fusion_conf:
    heads: 2
    expansion: 1
  matcher: xeq
  matcher_conf:
    pool: query
    text_size: 4
    audio_size: 8
    video_size: 6
    hidden: 6
    dropout: 0.1
  network:
    dim: 8
    heads: null
    pad_to: {}
    share_enroll_video: true
    projection: mlp
    shared_layers: 2
    combine: learned
    video_floor: null
  objectives:
    detection: 1.0
    alignment: 0.5
    contrastive: 0.1
  objectives_conf:
    detection: {}
    alignment:
      sigma: 0.85
    contrastive:
      temperature: 1.0
  mining:
    max_words: 4
    min_units: 3
    clips_per_keyword: 20
    max_sentences: 50000
    max_clips: 200000
    max_trials: 10000
    seed: 0
  noise:
    share: 0.8
    train_snrs:
    - -10.0
    - -5.0
    - 0.0
    - 3.0
    - 6.0
    - 9.0
    copies: 3
    eval_snrs:
    - 5.0
    - 0.0
    - -5.0
    - -10.0
    weights: {}
    seed: 0
  conditions: {}
  training:
    optimizer: sgd
    lr: 0.01
    momentum: 0.9
    weight_decay: 0.0
    halve_every: 2
    clip_norm: 5.0
    batch_size: 128
    epochs: 3
    seed: 0
    pairs: auto
    pairs_per_epoch: null
    target_share: 0.2
    hard_share: 0.5
    drop_video: 0.0
    freeze: []
    keep: last
    patience: null
    checkpoint_seconds: 30.0
    cuda_graphs: false
training:
  longest_clip: 1.0
  units_a_second: 12.0
