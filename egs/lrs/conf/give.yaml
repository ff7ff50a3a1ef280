# GIVE-KWS on mined keywords. Meta's AV-HuBERT weights, fetched on first use, are for non-commercial use only.
# They were pretrained on LRS3's training sets, without transcripts. visual_encoder=lipreader needs no outside weights.
visual_encoder: avhubert
training: {epochs: 3, drop_video: 0.1}
