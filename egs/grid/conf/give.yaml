# GIVE-KWS with a lip encoder that is trained on the corpus. docs/configuration.md lists every key.
text_encoder_conf: {lexicon: $recipe/conf/lexicon.txt}
training: {epochs: 6, drop_video: 0.1}
