# GIVE-KWS with a lip encoder that is trained on the corpus. docs/configuration.md lists every key.
text_encoder_conf: {lexicon: $recipe/conf/lexicon.txt}
# As in egs/custom/conf/give.yaml, so that the system learns from the audio too.
objectives_conf: {contrastive: {temperature: 0.1}}
training: {epochs: 6, batch_size: 64, clip_norm: 20, drop_video: 0.3}
