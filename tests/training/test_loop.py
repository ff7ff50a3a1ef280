import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from givekws.training import loop
from givekws.training.step import Step
from givekws.utils.weights import load_weights

pytestmark = pytest.mark.usefixtures("finished")


def weights(work, tag):
    return load_weights(work / f"exp/{tag}/model/network.safetensors")


def break_off(monkeypatch, steps):
    """Interrupt the training when it has taken this many more steps."""
    step, left = Step.__call__, iter(range(steps, -1000, -1))

    def interrupted(self, *batches):
        if next(left) == 0:
            raise KeyboardInterrupt
        return step(self, *batches)

    monkeypatch.setattr(Step, "__call__", interrupted)


@pytest.mark.parametrize(
    "settings",
    [
        "{optimizer: sgd, halve_every: 1}",
        "{optimizer: adamw, keep: best}",
        "{schedule: cosine, warmup_steps: 3, average: 2, batch_size: 10, accumulate: 2}",
    ],
)
def test_an_interrupted_training_ends_with_the_same_weights(stages, work, monkeypatch, settings):
    """That is promised for a CPU only, since a GPU adds up some gradients in no fixed order."""
    options = ["--set", f"training={settings}", "--set", "training.checkpoint_seconds=0", "--device", "cpu"]
    assert stages(4, 4, *options, "--tag", "whole").status == 0
    for steps in (3, 1, 2):  # within the first epoch, at its end, and within the second
        with monkeypatch.context() as patch:
            break_off(patch, steps)
            assert stages(4, 4, *options, "--tag", "broken").status == 130
    assert "resuming after step 6" in stages(4, 4, *options, "--tag", "broken").err
    torch.testing.assert_close(weights(work, "broken"), weights(work, "whole"), atol=0, rtol=0)


def test_more_epochs_continue_the_run(stages, work):
    assert "resuming after step 8" in stages(4, 4, "--set", "training.epochs=3").err
    stages(4, 4, "--set", "training.epochs=3", "--tag", "at_once")
    torch.testing.assert_close(weights(work, "small"), weights(work, "at_once"), atol=0, rtol=0)


def test_a_broken_off_overwrite_keeps_the_old_model_and_goes_on(stages, work, monkeypatch):
    old, options = weights(work, "small"), ["--tag", "small", "--set", "training={lr: 0.1, checkpoint_seconds: 0}"]
    with monkeypatch.context() as patch:
        break_off(patch, 2)
        stages(4, 4, *options, "--overwrite")
    torch.testing.assert_close(weights(work, "small"), old)
    assert "resuming after step 2" in stages(4, 4, *options).err


def test_patience_stops_the_run_and_the_best_epoch_is_kept(stages, work, monkeypatch):
    eers = iter([30.0] * 2 + [10.0] * 2 + [20.0] * 4)
    with monkeypatch.context() as patch:
        patch.setattr("givekws.experiment.training_data.evaluate", lambda *_: {"eer": next(eers)})
        result = stages(4, 4, "--tag", "patient", "--set", "training={epochs: 9, patience: 2, keep: best}")
    assert "epoch 4/9" in result.err and "epoch 5/9" not in result.err
    torch.testing.assert_close(weights(work, "patient"), weights(work, "small"), atol=0, rtol=0)


@pytest.mark.parametrize(("keep", "epochs"), [("last", (2, 3)), ("best", (1, 3))])
def test_the_model_is_the_mean_of_the_last_or_best_epochs(stages, work, monkeypatch, keep, epochs):
    after = {}
    for epoch in epochs:
        stages(4, 4, "--tag", "plain", "--set", f"training.epochs={epoch}")
        after[epoch] = weights(work, "plain")
    eers = iter([10.0] * 2 + [30.0] * 2 + [20.0] * 2 + [5.0] * 2)
    monkeypatch.setattr("givekws.experiment.training_data.evaluate", lambda *_: {"eer": next(eers)})
    said = stages(4, 6, "--tag", "mean", "--set", f"training={{epochs: 3, average: 2, keep: {keep}}}").err
    assert f"keeping the mean of epochs {epochs[0]}, {epochs[1]}, whose dev EER is 5.00" in said
    assert f"the mean of epochs {epochs[0]}, {epochs[1]} of 3 was kept" in (work / "exp/mean/RESULTS.md").read_text()
    first, second = after.values()
    torch.testing.assert_close(weights(work, "mean"), {name: (first[name] + second[name]) / 2 for name in first})


def test_a_cosine_schedule_is_followed_and_cannot_be_extended(stages, work, monkeypatch):
    monkeypatch.setattr(loop, "REPORT_EVERY", 1)
    options = ["--tag", "cosine", "--set", "training={schedule: cosine, lr: 0.01, warmup_steps: 4}"]
    stages(4, 4, *options)
    events = EventAccumulator(str(work / "exp/cosine/tensorboard")).Reload().Scalars("learning_rate")
    assert [100 * event.value for event in events] == pytest.approx(
        [0.25, 0.5, 0.75, 1, 1, 0.854, 0.5, 0.146], abs=1e-3
    )
    assert stages(4, 4, *options, "--set", "training.epochs=3").refused("training.epochs (was 2, now 3)")


def test_divergence_stops_training_and_keeps_a_finite_checkpoint(stages, work):
    result = stages(4, 4, "--tag", "wild", "--set", "training={lr: 1.0e+12, clip_norm: null, checkpoint_seconds: 0}")
    assert result.refused("training diverged")
    assert not (work / "exp/wild/model").exists()
    saved = load_weights(work / "exp/wild/checkpoint.safetensors")
    assert all(tensor.isfinite().all() for name, tensor in saved.items() if name.startswith("modules"))


def test_a_loss_that_is_not_finite_names_its_objective(givekws, stages, tmp_path):
    givekws("new-plugin", "objective", "faulty", "--out", file := tmp_path / "faulty.py")
    file.write_text(file.read_text().replace("(shortfalls * usable).sum()", "(-1 - shortfalls).sqrt().sum()"))
    result = stages(4, 4, "--plugin", file, "--set", "objectives.faulty=1", "--tag", "t")
    assert result.refused("at step 1, the loss of 'faulty' is not finite")


def test_training_leaves_a_log_and_curves(stages, work, monkeypatch):
    monkeypatch.setattr(loop, "REPORT_EVERY", 2)
    stages(3, 4, "--tag", "logged", "--set", "objectives.enhancement=0.01", "--precision", "auto")
    log = (work / "exp/logged/train.log").read_text().splitlines()
    assert "run.sh" in log[0] and " --corpus " in log[0] and "step 2: total" in log[2]
    curves = EventAccumulator(str(work / "exp/logged/tensorboard")).Reload()
    assert [event.step for event in curves.Scalars("loss/enhancement")] == [2, 4, 6, 8]
    assert [event.step for event in curves.Scalars("dev_eer/snr-5")] == [4, 8]
    assert len({event.value for event in curves.Scalars("fusion/gate")}) == 4
