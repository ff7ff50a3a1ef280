import numpy as np
import pytest
import torch

from givekws import Frames
from givekws.encoders import visual_encoders
from givekws.encoders.folder import load_encoder, save_encoder
from givekws.errors import UserError
from givekws.registry import Choice

pytestmark = pytest.mark.usefixtures("no_grad")


def load(name, **options):
    encoder = visual_encoders.build(Choice(name, {key: str(value) for key, value in options.items()}))
    encoder.load_pretrained()
    return encoder.eval()


def assert_matches(encoder, rgb, expected):
    """The clip stands between a shorter and a longer one, and each of those is as it is alone."""
    clips = [torch.randint(256, (frames, 96, 96, 3), dtype=torch.uint8) for frames in (1, 13)]
    short, found, long = encoder(Frames.pad([clips[0], torch.from_numpy(rgb), clips[1]])).unpad()
    tolerance = 1e-4 * np.abs(expected).max()
    np.testing.assert_allclose(found, expected, atol=tolerance, rtol=0)
    for clip, together in zip(clips, (short, long), strict=True):
        np.testing.assert_allclose(together, encoder(Frames.pad([clip])).values[0], atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    ("mode", "array"),
    [("sequence", "features"), ("per_frame", "features_per_frame"), ("as_extracted", "features_as_extracted")],
)
def test_cnn_resnet_equals_the_official_network(shared, published, mode, array):
    reference = np.load(shared / "reference/cnn_resnet.npz")
    assert_matches(load("cnn_resnet", checkpoint=published.cnn_resnet, mode=mode), reference["rgb"], reference[array])


@pytest.mark.parametrize(("options", "array"), [({}, "features"), ({"layer": 6}, "layer_6")])
def test_avhubert_equals_metas_network(shared, published, options, array):
    reference = np.load(shared / "reference/avhubert_base.npz")
    encoder = load("avhubert", checkpoint=published.avhubert, **options)
    assert_matches(encoder, reference["gray"][..., None].repeat(3, 3), reference[array])


def test_a_fine_tuned_checkpoint_gives_its_settings_and_is_not_needed_again(shared, published, tmp_path):
    base = torch.load(published.avhubert, weights_only=False)
    weights = {f"encoder.w2v_model.{name}": tensor for name, tensor in base["model"].items()}
    six_layers = {"model": base["cfg"]["model"] | {"encoder_layers": 6}}
    cfg = {"model": {"w2v_args": six_layers, "encoder_layers": 99}, "task": {"image_crop_size": 88}}
    torch.save({"model": weights | {"decoder.out": torch.ones(1)}, "cfg": cfg}, file := tmp_path / "tuned.pt")
    with pytest.raises(UserError, match="this model has 6 layers"):
        load("avhubert", checkpoint=file, layer=7)
    choice = Choice("avhubert", {"checkpoint": str(file), "layer": 6})
    save_encoder(tmp_path / "saved", "video", choice, load("avhubert", **choice.options))
    file.unlink()
    reference = np.load(shared / "reference/avhubert_base.npz")
    assert_matches(load_encoder(tmp_path / "saved"), reference["gray"][..., None].repeat(3, 3), reference["layer_6"])


@pytest.mark.parametrize("frames", [2, 64, 65, 70])
def test_the_shortened_positional_kernel_equals_the_whole(frames):
    encoder, x = load("avhubert", random_weights=True, layer=1), torch.randn(1, frames, 768)
    whole = encoder.positions(torch.nn.functional.pad(x.mT, (64, 64)))[..., :-1].mT
    torch.testing.assert_close(encoder._positions(x), whole, atol=1e-4, rtol=0)


def test_wrong_weights_are_refused_by_name(published, tmp_path):
    (tmp_path / "cut.pt").write_bytes(published.cnn_resnet.read_bytes()[:1_000_000])
    for name, options, message in [
        ("cnn_resnet", {}, "needs its weights"),
        ("cnn_resnet", {"checkpoint": tmp_path / "gone.pt"}, "gone.pt does not exist"),
        ("cnn_resnet", {"checkpoint": tmp_path / "cut.pt"}, "cut.pt is cut short"),
        ("cnn_resnet", {"checkpoint": published.xeq}, "epoch9.pth is not a checkpoint of the MISP-QEKS lip reader"),
        ("avhubert", {"checkpoint": published.cnn_resnet}, "lipreading.pt is not a checkpoint of AV-HuBERT"),
    ]:
        with pytest.raises(UserError, match=message):
            load(name, **options)
