# GIVE-KWS with the benchmark's lip reader, whose weights come with the corpus.
base: give_avhubert.yaml
visual_encoder: cnn_resnet
visual_encoder_conf:
  checkpoint: $corpus/model/lipreading/lipreading_LRW_0.8018.pt
  mode: as_extracted
