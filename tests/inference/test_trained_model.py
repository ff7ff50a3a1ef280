import pytest
import torch
from helpers import EXACT, logits

from givekws import TrainedModel, UserError


@pytest.mark.parametrize("snr", [None, -5])
def test_its_batches_give_the_scores_of_decode(givekws, model, corpus, tmp_path, snr):
    noise = corpus / "noise" if snr else None
    givekws("decode", model, corpus / "test", tmp_path, *EXACT, *(["--noise", noise, "--snr", snr] if snr else []))
    trained = TrainedModel.load(model.parent)
    batches = list(trained.batches(corpus / "test", size=10, noise=noise, snr=snr))
    assert [len(batch.labels) for batch in batches] == [10, 10, 5]
    assert torch.cat([batch.labels for batch in batches]).sum() == 5
    outputs = [trained.run(batch) for batch in batches]
    found = torch.cat([each.logits["tva_va"] for each in outputs])
    assert found.tolist() == pytest.approx(logits(tmp_path / "scores"), abs=1e-3)
    assert outputs[0].fused.extras["gate"] == trained.model.network.fusion.alpha.tanh()


def test_mistakes_are_named_at_once(model, corpus):
    trained = TrainedModel.load(model)
    with pytest.raises(UserError, match="no file 'trials'"):
        trained.batches(corpus / "train")
    with pytest.raises(UserError, match="snr and noise go together"):
        trained.batches(corpus / "test", snr=0)
    with pytest.raises(UserError, match="at least one trial"):
        trained.batches(corpus / "test", size=0)
