"""Each objective against a plain loop over a small case."""

import math

import pytest
import torch
import torch.nn.functional as F
from helpers import DIMS, RATES, random_frames, random_streams, small_config, small_model

from givekws.model.kws_model import KwsModel
from givekws.objectives import Batch, Units
from givekws.training.loss import Loss

NONE = (0, 0)
# Rows 0, 1 and 3 are targets. Row 1's query has no video, and row 3's enrolment was not aligned.
ENROLL = [
    {5: (0.0, 0.07), 6: (0.07, 0.21), 7: (0.21, 0.4)},
    {6: (0.03, 0.05), 8: (0.05, 0.19)},
    {9: (0.01, 0.13)},
    {5: NONE, 9: NONE},
]
QUERY = [
    {5: (0.03, 0.11), 6: NONE, 7: (0.15, 0.23)},
    {6: (0.0, 0.09), 8: (0.09, 0.15)},
    {5: (0.0, 0.05), 6: (0.05, 0.11), 8: (0.11, 0.17), 9: (0.29, 0.33)},
    {5: (0.01, 0.03), 9: (0.03, 0.11)},
]


def units(rows):
    width = max(map(len, rows))
    ids = [[*row, *[-1] * (width - len(row))] for row in rows]
    spans = [[*row.values(), *[NONE] * (width - len(row))] for row in rows]
    return Units(torch.tensor(ids), torch.tensor(spans))


def agreeing(rows):
    return torch.tensor([[row, position] for row in rows for position in range(len(ENROLL[row]))] + [[-1, -1]] * 2)


@pytest.fixture
def batch():
    enroll = random_streams(text=[3, 2, 1, 2], audio=[16, 10, 7, 5], video=[8, 5, 4, 3])
    query = random_streams(text=[3, 2, 4, 2], audio=[12, 8, 10, 6], video=[6, 0, 5, 3])
    batch = Batch(torch.tensor([1.0, 1.0, 0.0, 1.0]), enroll, query, units(ENROLL), units(QUERY), agreeing([0, 1, 3]))
    batch.clean_audio = random_frames([12, 8, 10, 6], DIMS["audio"])
    return batch


@pytest.fixture
def network():
    return small_model().network


@pytest.fixture
def outputs(network, batch):
    return KwsModel(network)(batch.enroll, batch.query, mixed=True)


def losses(network, batch, outputs, **weights):
    return Loss(small_config(objectives=weights), network.sizes)(batch, outputs)


def phone_frames(side, stream, row, span):
    """The frames that a phone overlaps, or the last one if it lies past the end."""
    if span == NONE or not side.present[stream][row]:
        return None
    frames, rate = side[stream].unpad()[row], RATES[stream]
    inside = [t for t in range(len(frames)) if t / rate < span[1] and (t + 1) / rate > span[0]]
    return frames[inside or [-1]]


def test_detection(network, batch, outputs):
    expected = 0
    for head, logits in outputs.logits.items():
        rows = [0, 2, 3] if "v" in head.split("_")[1] else [0, 1, 2, 3]
        chances = [torch.sigmoid(logits[row] if batch.labels[row] else -logits[row]) for row in rows]
        expected += -sum(map(torch.log, chances)) / len(rows)
    torch.testing.assert_close(losses(network, batch, outputs, detection=1)[0], expected)


def test_alignment(network, batch, outputs):
    expected = 0
    for side, rows in ((outputs.enroll.mixed, ENROLL), (outputs.query.mixed, QUERY)):
        for stream in ("audio", "video"):
            errors = []
            for row, phones in enumerate(rows):
                for position, span in enumerate(phones.values()):
                    if (frames := phone_frames(side, stream, row, span)) is not None:
                        weights = [
                            math.exp(-((t - (len(frames) - 1) / 2) ** 2) / (2 * 0.85**2)) for t in range(len(frames))
                        ]
                        pooled = sum(w * frame for w, frame in zip(weights, frames, strict=True)) / sum(weights)
                        errors.append(F.mse_loss(pooled, side["text"].values[row, position]))
            expected += sum(errors) / len(errors) / 2
    loss = losses(network, batch, outputs, alignment=1)[0]
    torch.testing.assert_close(loss, expected)
    loss.backward()
    assert network.projections["text"][1].weight.grad is None  # the anchor


def test_contrastive(network, batch, outputs):
    expected, enroll, query = 0, outputs.enroll.shared, outputs.query.shared
    for enroll_stream, query_stream in network.branches:
        phones = []
        for row in (0, 1, 3):
            for position, label in enumerate(ENROLL[row]):
                if enroll_stream == "text":
                    left = enroll["text"].values[row, position][None]
                else:
                    left = phone_frames(enroll, enroll_stream, row, ENROLL[row][label])
                right = phone_frames(query, query_stream, row, QUERY[row][label])
                if left is not None and right is not None:
                    phones.append((label, left.max(0).values, right.mean(0)))
        for phone in phones:
            label, left, right = phone
            rivals = [other for other in phones if other is phone or other[0] != label]
            own = torch.cosine_similarity(left, right, dim=0).exp()
            forward = own / sum(torch.cosine_similarity(left, other, dim=0).exp() for _, _, other in rivals)
            backward = own / sum(torch.cosine_similarity(other, right, dim=0).exp() for _, other, _ in rivals)
            expected += -(forward.log() + backward.log()) / 2 / len(phones)
    torch.testing.assert_close(losses(network, batch, outputs, contrastive=1)[0], expected)


def test_enhancement(network, batch, outputs):
    expected = 0
    for clean_clip, fused_clip in zip(batch.clean_audio.unpad(), outputs.fused.unpad(), strict=True):
        for clean, fused in zip(clean_clip.softmax(1), fused_clip.softmax(1), strict=True):
            expected += (clean * (clean / fused).log()).sum() / 4
    torch.testing.assert_close(losses(network, batch, outputs, enhancement=1)[0], expected)


def test_the_total_is_the_weighted_sum(network, batch, outputs):
    total, detection, alignment, contrastive = losses(
        network, batch, outputs, detection=1, alignment=0.5, contrastive=0.1
    )
    torch.testing.assert_close(total, detection + 0.5 * alignment + 0.1 * contrastive)


@pytest.mark.parametrize("rows", [[], [0, 1]])
def test_a_batch_without_phone_times_trains_the_detector_alone(network, batch, outputs, rows):
    batch.enroll_units.spans.zero_()
    batch.query_units.spans.zero_()
    batch.agreeing = agreeing(rows)
    total, detection, *others = losses(network, batch, outputs, detection=1, alignment=1, contrastive=1)
    total.backward()
    assert (total, others) == (detection, [0, 0])
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters() if parameter.grad is not None)


def test_the_papers_detection_loss_is_one_cross_entropy_and_other_heads_teach_nothing(network, batch, outputs):
    def gradients(loss):
        network.zero_grad()
        loss.backward(retain_graph=True)
        return {name: p.grad.clone() for name, p in network.named_parameters() if p.grad is not None}

    scores = torch.stack([outputs.logits["tva_a" if row == 1 else "tva_va"][row] for row in range(4)])
    expected = F.binary_cross_entropy_with_logits(scores, batch.labels)
    config = small_config(objectives={"detection": 1}, objectives_conf={"detection": {"heads": "scoring"}})
    loss = Loss(config, network.sizes)(batch, outputs)[0]
    torch.testing.assert_close(loss, expected)
    ours, papers = gradients(loss), gradients(expected)
    assert ours.pop("heads.weight").any(1).all() and ours.pop("heads.bias").all()  # every head learns
    torch.testing.assert_close(ours, {name: papers[name] for name in ours})
