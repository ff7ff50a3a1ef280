import numpy as np
import pytest
import torch

from givekws import Frames
from givekws.corpora.miniature.mouths import draw_mouth
from givekws.data.alignments import Interval
from givekws.data.clip import Clip
from givekws.encoders import TrainingSet
from givekws.encoders.extract import extract
from givekws.encoders.lipreader import Lipreader
from givekws.errors import UserError
from givekws.media.writing import write_video
from givekws.utils.runtime import Runtime


@torch.no_grad()
def test_a_clip_is_the_same_alone_and_in_a_batch():
    encoder = Lipreader(dim=16).eval()
    videos = [torch.randint(256, (frames, 96, 96, 3), dtype=torch.uint8) for frames in (1, 4, 9)]
    for video, together in zip(videos, encoder(Frames.pad(videos)).unpad(), strict=True):
        torch.testing.assert_close(together, encoder(Frames.pad([video])).values[0], atol=1e-4, rtol=0)


def test_fitting_groups_new_frames_by_their_phone(tmp_path):
    rng, clips, phones = np.random.default_rng(0), [], {}
    for name in map(str, range(80)):
        phones[name] = [Interval(0.08 * i, 0.08 * i + 0.08, p) for i, p in enumerate(rng.permutation(["M", "AA", "S"]))]
        write_video(tmp_path / f"{name}.mp4", draw_mouth(phones[name], 0.24, int(name), rng))
        clips.append(Clip(name, name, name, video=str(tmp_path / f"{name}.mp4")))

    def explained(encoder):
        """The share of the held-out frames' variance that their phones explain."""
        frames = np.concatenate([matrix for _, matrix in extract(encoder, "video", clips[64:], Runtime())])
        labels = np.repeat([phone.label for clip in clips[64:] for phone in phones[clip.id]], 2)
        return 1 - np.mean([frames[labels == label].var(0).sum() for label in set(labels)]) / frames.var(0).sum()

    encoder = Lipreader(dim=16, epochs=25)
    before = explained(encoder)
    encoder.fit(TrainingSet(clips[:64], phones, Runtime()))
    assert before < 0.5 < 0.7 < explained(encoder)
    with pytest.raises(UserError, match="no training clip with moving lips could be aligned"):
        encoder.fit(TrainingSet(clips, {}, Runtime()))
