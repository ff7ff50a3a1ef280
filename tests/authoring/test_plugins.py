import sys

import pytest
from helpers import EXACT, results, run, write

from givekws.cli.plugins import KINDS


def test_our_own_plugins_keep_their_contracts(givekws):
    result = givekws("check-plugin")
    assert result.status == 0
    assert {"fusion give", "matcher monotonic", "visual_encoder avhubert"} < {
        x.split(":")[0] for x in result.out.splitlines()
    }


def test_plugins_that_need_input_are_checked_by_name(givekws, corpus, tmp_path):
    lexicon = write(tmp_path, lexicon="red r e d\nmoon m u n\n") / "lexicon"
    assert givekws("check-plugin", "text_encoder", "lexicon", "--set", f"lexicon={lexicon}").status == 0
    assert "data directories" in givekws("check-plugin", "custom", "--corpus", corpus).out
    assert givekws("check-plugin", "fusion", "giv").refused("Did you mean 'give'")


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_plugin_passes_its_checks_and_is_never_overwritten(givekws, tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    assert givekws("new-plugin", kind, "frames").out == "frames.py\n"
    assert givekws("new-plugin", kind, "other", "--out", "frames.py").refused("a new file")
    assert givekws("new-plugin", kind, "../x").refused("cannot name a plugin")
    assert givekws("check-plugin", "frames.py").out.startswith(f"{kind} frames: ok")


@pytest.mark.parametrize(
    ("kind", "good", "bad", "check"),
    [
        ("fusion", "self.scale * seen, audio.mask)", "seen, audio.mask[:, 1:])", "shapes"),
        ("fusion", "self.scale * seen", "seen * audio.missing", r"shapes: AttributeError"),
        ("fusion", "self.scale * seen", "self.project(video.values.mean(1))[:, None]", "padding"),
        ("fusion", "self.scale * seen", "seen * audio.values[audio.mask].max()", "independence of the batch"),
        ("fusion", "self.scale * seen", "seen.detach()", "gradients"),
        ("fusion", "audio_rate, scale", "audio_rate, torch.rand(())", "saving and loading"),
        ("matcher", "~(enroll.mask[:, :, None] & query.mask[:, None])", "~enroll.mask[:, :, None]", "padding"),
        ("audio_encoder", "rate = 16_000 / HOP", "rate = 100", "shapes"),
        ("audio_encoder", " * inputs.mask", "", "padding"),
        ("objective", "* logits)", "* logits + outputs.fused.values.amax())", "padding"),
        ("augmentation", "rng.uniform", "np.random.uniform", "random choices"),
        ("augmentation", "return media.clip", "return media[::2].clip", "times"),
        ("augmentation", "(-limit, limit)", "(-limit, limit, out=media)", "shapes"),
        ("aligner", "list(pairwise(edges.tolist()))", "list(pairwise((100 * edges).tolist()))", "times"),
    ],
)
def test_a_broken_contract_is_named(givekws, tmp_path, request, kind, good, bad, check):
    file = tmp_path / "broken.py"
    givekws("new-plugin", kind, f"broken{request.node.callspec.indices['kind']}", "--out", file)
    assert good in file.read_text()
    file.write_text(file.read_text().replace(good, bad))
    assert givekws("check-plugin", file).refused(f"breaks its contract: {check}")


GATED = """
import torch
from givekws import Frames
from givekws.fusion import Fusion, fusions
from givekws.objectives import Objective, objectives

@fusions.register("trusting")
class Trusting(Fusion):
    def __init__(self, video_dim: int):
        super().__init__()
        self.judge = torch.nn.Linear(video_dim, 1)

    def forward(self, audio, video):
        trust = self.judge(video.values[:, :1]).sigmoid()
        return Frames(audio.values * trust, audio.mask, {"trust": trust})

@objectives.register("trust")
class Trust(Objective):
    def forward(self, batch, outputs):
        return outputs.fused.extras["trust"].mean()

@objectives.register("doubt")
class Doubt(Objective):
    def forward(self, batch, outputs):
        return outputs.fused.extras["doubt"].mean()
"""


def test_an_objective_is_checked_beside_the_fusion_of_its_file(tmp_path):
    file = write(tmp_path, **{"gated.py": GATED}) / "gated.py"
    said = run("givekws", "check-plugin", file, "--traceback", status=1).stdout
    assert "objective trust: ok" in said and "objective doubt: FAILED: shapes: KeyError: 'doubt'" in said
    assert said.count("Traceback") == 1 and 'return outputs.fused.extras["doubt"].mean()' in said


def test_an_installed_package_brings_a_fusion_a_matcher_and_a_visual_encoder(
    givekws, stages, finished, corpus, tmp_path
):
    kinds, package, site = ["fusion", "matcher", "visual_encoder"], tmp_path / "package", tmp_path / "site"
    entries = "".join(f'{kind} = "theirs.{kind}"\n' for kind in kinds)
    project = f'[project]\nname = "theirs"\nversion = "1"\n[project.entry-points."givekws.plugins"]\n{entries}'
    write(package, **{"pyproject.toml": project})
    for kind in kinds:
        givekws("new-plugin", kind, "theirs", "--out", package / f"theirs/{kind}.py")
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-build-isolation",
        "--no-deps",
        "--no-index",
        "--target",
        site,
        package,
    )
    options = ["--work-dir", finished, "--train-config", corpus / "small.yaml", "--tag", "theirs", "--stage", 3, *EXACT]
    givekws("new-recipe", tmp_path / "recipe")
    run(
        tmp_path / "recipe/run.sh",
        *options,
        "--nj",
        1,
        *(f"--set={kind}=theirs" for kind in kinds),
        PYTHONPATH=str(site),
    )
    assert results(finished / "exp/theirs")["test"]["avg"]["trials"] == 25
