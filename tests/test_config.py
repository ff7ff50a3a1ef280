import pytest
from helpers import ROOT

from givekws.config import merge_layers, parse_overrides, read_layers
from givekws.errors import UserError
from givekws.experiment.plugin_choices import complete


def load_config(path, overrides=()):
    return merge_layers([*read_layers(path, []), ("--set", parse_overrides(overrides))])


def load(tmp_path, text, *overrides):
    (tmp_path / "base.yaml").write_text("fusion: give\nfusion_conf: {heads: 3}\ntraining: {lr: 0.5, epochs: 9}\n")
    (tmp_path / "system.yaml").write_bytes(text.encode())
    return complete(load_config(tmp_path / "system.yaml", overrides))


def test_overrides_beat_the_file_which_beats_its_base(tmp_path):
    training = load(tmp_path, "base: base.yaml\ntraining: {epochs: 4, seed: 1}", "training.seed=2").training
    assert (training.lr, training.epochs, training.seed) == (0.5, 4, 2)


def test_another_plugin_drops_the_inherited_options(tmp_path):
    assert load(tmp_path, "base: base.yaml", "fusion=give").fusion_conf == {"heads": 3, "expansion": 4}
    assert load(tmp_path, "base: base.yaml", "fusion_conf.dim=64", "fusion=mask").fusion_conf == {"dim": 64}


def test_a_weight_of_zero_removes_an_objective(tmp_path):
    config = load(tmp_path, "objectives: {alignment: 0, enhancement: 0.01}")
    assert config.objectives == {"detection": 1.0, "contrastive": 0.1, "enhancement": 0.01}


def test_yaml_as_people_save_it(tmp_path):
    assert load(tmp_path, "\ufefffusion_conf:\r\n\r\ntraining:\r\n  lr: 1e-3").training.lr == 0.001


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fusoin: mask", "system.yaml: unknown key 'fusoin'. Did you mean 'fusion'"),
        ("training: {epoch: 3}", "Did you mean 'training.epochs'"),
        ("training: {batch_size: 0}", "training.batch_size is 0"),
        ("fusion: giv", "unknown fusion 'giv'. Did you mean 'give'"),
        ("fusion_conf: {head: 2}", "Did you mean 'heads'"),
        ("fusion_conf: {heads: many}", "option 'heads' is 'many'"),
        ("objectives: {contrastiv: 0}", "Did you mean 'contrastive'"),
        ("network: {heads: [tav_va]}", "unknown head 'tav_va'"),
        ("fusion: mask\nfusion: give", "system.yaml:2: .*'fusion' is given twice"),
        ("base: system.yaml", "leads back to this file"),
        ("fusion: !!python/name:os.getcwd", "not valid YAML"),
        ("- give", "key: value"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, text)


@pytest.mark.parametrize(
    "path",
    [path for path in sorted(ROOT.glob("egs/*/conf/*.yaml")) if path.stem not in ("best", "search", "give_adamw")],
    ids=lambda path: f"{path.parts[-3]}/{path.name}",
)
def test_shipped_configurations_keep_the_papers_weights(path):
    config = complete(load_config(path))
    assert (config.objectives["detection"], config.objectives["contrastive"]) == (1.0, 0.1)
    assert config.objectives.get("alignment") == (0.5 if "video" in config.streams else None)


def test_only_the_rows_of_the_papers_table_have_its_one_detection_loss():
    heads = {
        path: complete(load_config(path)).objectives_conf["detection"]["heads"]
        for path in ROOT.glob("egs/*/conf/*.yaml")
    }
    rows = ["give_avhubert", "give_cnn_resnet", "text_audio", "xeq_avhubert", "xeq_cnn_resnet"]
    assert {path for path in heads if heads[path] == "scoring"} == {
        ROOT / f"egs/misp_qeks/conf/{row}.yaml" for row in rows
    }


@pytest.mark.parametrize(
    ("ours", "paper"),
    [("custom/conf/best", "give"), ("custom/conf/give_adamw", "give"), ("misp_qeks/conf/best", "give_avhubert")],
)
def test_tuned_systems_keep_the_papers_encoders_and_number_of_pairs(ours, paper):
    path = ROOT / f"egs/{ours}.yaml"
    tuned, plain = (complete(load_config(file)) for file in (path, path.with_stem(paper)))
    assert tuned.training.epochs / tuned.training.target_share == plain.training.epochs / plain.training.target_share
    for key in ("text_encoder", "audio_encoder", "visual_encoder", "visual_encoder_conf"):
        assert getattr(tuned, key) == getattr(plain, key)
