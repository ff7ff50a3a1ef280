"""What is asked of each kind of plugin. A contract yields the name of each check before it makes it."""

import copy
import functools
import math
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from givekws.aligners import aligners
from givekws.augment import Window, augmentations
from givekws.authoring import samples
from givekws.authoring.samples import DIMS, RATES, SIZES, random_frames, repadded
from givekws.corpora import corpora
from givekws.data.datadir import DataDir
from givekws.data.media import clip_seconds, read_media
from givekws.encoders import ENCODERS, TextEncoder, TrainingSet
from givekws.encoders.folder import load_encoder, save_encoder
from givekws.encoders.pronunciations import known_units
from givekws.errors import UserError
from givekws.frames import Frames
from givekws.fusion import fusions
from givekws.matchers import matchers
from givekws.media.audio import SAMPLE_RATE
from givekws.media.sources import MEDIA
from givekws.media.video import FRAME_RATE
from givekws.model.heads import head_branches
from givekws.objectives import Batch, objectives
from givekws.objectives.base import NEEDS
from givekws.registry import Choice
from givekws.utils.runtime import Runtime
from givekws.utils.weights import load_weights, save_weights

TOLERANCE = 1e-3  # of the largest value
LENGTHS = {"text": [5, 1, 9, 3], "audio": [23, 1, 40, 12], "video": [11, 1, 21, 6]}
Checks = Iterator[str]


class Broken(Exception):
    """A plugin has run, and given the wrong thing."""


def fusion(choice: Choice, scratch: Path) -> Checks:
    audio, video = (random_frames(LENGTHS[stream], DIMS[stream]) for stream in ("audio", "video"))

    def shapes(_: Any, output: Any) -> None:
        expect(isinstance(output, Frames), f"forward gives {type(output).__name__}, not Frames")
        expect(output.values.shape == audio.values.shape, f"{[*output.values.shape]} is not the audio's shape")
        expect(torch.equal(output.mask, audio.mask), "the mask is not the audio's")

    yield from _trained(lambda: fusions.build(choice, **SIZES), [audio, video], shapes, scratch)


def matcher(choice: Choice, scratch: Path) -> Checks:
    def shapes(module: Any, output: Any) -> None:
        found, wanted = [*getattr(output, "shape", ())], [len(LENGTHS["text"]), module.output_dim]
        expect(isinstance(output, Tensor) and found == wanted, f"forward gives {found}, not (batch, output_dim)")

    for enroll, query in head_branches("tva_va"):
        given = {
            "enroll_stream": enroll,
            "query_stream": query,
            "enroll_rate": RATES[enroll],
            "query_rate": RATES[query],
        }
        inputs = [random_frames(LENGTHS[enroll], SIZES["dim"]), random_frames(LENGTHS[query][::-1], SIZES["dim"])]
        yield from _trained(functools.partial(matchers.build, choice, **SIZES, **given), inputs, shapes, scratch)


def objective(choice: Choice, scratch: Path, fusion: str) -> Checks:
    yield "shapes"
    term, model = objectives.build(choice, **SIZES), samples.model(fusion)
    expect(set(term.needs) <= set(NEEDS), f"needs is {term.needs!r}, and may list {', '.join(NEEDS)}")
    batch = samples.batch(LENGTHS, term.needs)

    def loss(term: nn.Module, batch: Batch) -> Tensor:
        torch.manual_seed(0)
        return term.eval()(batch, model(batch.enroll, batch.query, "mixed" in term.needs))  # type: ignore[operator]

    value = loss(term, batch)
    expect(isinstance(value, Tensor) and not value.ndim and value.isfinite(), "forward must give one finite number")
    yield "padding"
    _same([value], [loss(term, samples.with_other_padding(batch))], "the loss changes with the values in the padding")
    yield "gradients"
    _gradients(value, [], [*model.parameters(), *term.parameters()])
    yield "bfloat16"
    with Runtime(precision="bfloat16").autocast():
        expect(loss(term, batch).isfinite(), "the loss is not finite")
    yield "saving and loading"
    _same([value], [loss(_reloaded(term, lambda: objectives.build(choice, **SIZES), scratch), batch)], _LOST)


def encoder(stream: str, choice: Choice, scratch: Path) -> Checks:
    yield "loading and fitting"
    module = ENCODERS[stream].build(choice)
    module.load_pretrained()
    if module.needs_fit:
        module.fit(TrainingSet(*samples.training_set(scratch), Runtime(precision="float32")))
    yield "shapes"
    if stream == "text":
        expect(isinstance(module, TextEncoder), "it must derive from TextEncoder")
        texts = [text for text in samples.TEXTS if known_units(module)(text)]
        expect(texts, f"it gives units for none of: {', '.join(samples.TEXTS)}")
        expect(
            {u for text in texts for u in module.text_units(text)} <= {*module.inventory}, "a unit is not in inventory"
        )
        inputs = Frames.pad([torch.tensor(module.tokenize(text))[:, None] for text in texts])
        frames, slack = [len(module.text_units(text)) for text in texts], 0.0
    else:
        inputs, rate = samples.media(stream), SAMPLE_RATE if stream == "audio" else FRAME_RATE
        frames, slack = (inputs.lengths * module.rate / rate).tolist(), 0.1 * module.rate + 1

    def shapes(_: Any, output: Any) -> None:
        expect(isinstance(output, Frames), f"forward gives {type(output).__name__}, not Frames")
        wanted = (*output.mask.shape, module.output_dim)
        expect(output.values.shape == wanted, f"{[*output.values.shape]} is not (batch, time, output_dim)")
        near = np.abs(output.lengths.numpy() - frames).max() <= slack and output.mask[:, 0].all()
        expect(near, f"it gives {output.lengths.tolist()} frames, where its rate or units call for {frames}")

    yield from _frozen(module, [inputs], shapes)
    yield "saving and loading"
    save_encoder(scratch, stream, ENCODERS[stream].complete(choice), module)
    torch.manual_seed(1)
    _same(_rows(module, [inputs]), _rows(load_encoder(scratch), [inputs]), _LOST)


def augmentation(choice: Choice, scratch: Path) -> Checks:
    yield "streams"
    clips, _ = samples.training_set(scratch)
    effect = augmentations.build(choice, others=clips)
    streams = getattr(effect, "streams", None)
    expect(streams and set(streams) <= {*MEDIA}, f"streams is {streams!r}, and must list 'audio', 'video' or both")
    for stream, seed in product(effect.streams, range(8)):
        (whole,), rate = read_media(stream, clips[:1]), SAMPLE_RATE if stream == "audio" else FRAME_RATE
        for media in (whole, whole[: rate // FRAME_RATE]):
            yield "shapes"
            given = media.copy()
            output = effect.apply(clips[0], given, np.random.default_rng(seed))
            expect(np.array_equal(given, media), "it changes its input")
            alike = isinstance(output, np.ndarray) and (output.dtype, output.shape[1:]) == (
                media.dtype,
                media.shape[1:],
            )
            expect(alike and len(output), f"it must give {stream} as it gets it: {media.dtype}, {[*media.shape]}")
            expect(np.isfinite(output).all(), "the output is not finite")
            yield "random choices"
            again = pickle.loads(pickle.dumps(effect)).apply(clips[0], given, np.random.default_rng(seed))
            expect(np.array_equal(output, again), "equal generators give unequal outputs. Draw from rng alone.")
            yield "times"
            window = Window(*effect.window(len(media) / rate, np.random.default_rng(seed)))
            found, told = len(output) / rate, window.length / window.speed
            expect(abs(found - told) <= 1 / FRAME_RATE, f"{found:.2f} s are left, where its window tells of {told:.2f}")


def aligner(choice: Choice, scratch: Path) -> Checks:
    yield "tools"
    plugin = aligners.build(choice)
    plugin.check()
    yield "every clip"
    clips, words, lexicon = samples.spoken(scratch, 1 if plugin.sharded else 8)
    plugin.workspace = Path(tempfile.mkdtemp(dir=scratch))
    aligned = plugin.align(clips, words, lexicon)
    expect(sorted([*aligned.phones, *aligned.failed]) == sorted(words), "each clip must be in phones or in failed")
    expect(aligned.phones, "it aligns none of the clips")
    yield "times"
    for clip in (clip for clip in clips if clip.id in aligned.phones):
        phones = aligned.phones[clip.id]
        wanted = [phone for word in words[clip.id] for phone in lexicon[word]]
        expect([phone.label for phone in phones] == wanted, f"the phones of '{clip.text}' are not the lexicon's")
        times = [0, *(time for phone in phones for time in phone[:2]), clip_seconds(clip)]
        expect(all(a <= b + 0.02 for a, b in pairwise(times)), "they must ascend within the clip, in seconds")


def corpus(choice: Choice, scratch: Path, folder: Path | None = None) -> Checks:
    yield "an empty folder"
    with suppress(UserError):
        expect(not any(data.clips for data in corpora.build(choice).read(scratch).values()), "it finds utterances")
    if folder:
        yield "data directories"
        for name, data in corpora.build(choice).read(folder.resolve()).items():
            expect(isinstance(data, DataDir) and data.clips, f"the set '{name}' is not a DataDir with utterances")
            data.write(scratch / name)
            expect(DataDir.read(scratch / name, math.inf).clips.keys() == data.clips.keys(), "ids change on writing")


def expect(condition: object, fault: str) -> None:
    if not condition:
        raise Broken(fault)


_LOST = "the output differs after its state_dict has been loaded anew. Keep tensors in parameters or buffers."


def _trained(
    build: Callable[[], Any], inputs: list[Frames], shapes: Callable[[Any, Any], None], scratch: Path
) -> Checks:
    yield "shapes"
    module = build()
    with torch.no_grad():  # a gate that starts at zero would hide all that lies behind it
        for parameter in module.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    yield from _frozen(module, inputs, shapes)
    yield "saving and loading"
    _same(_rows(module, inputs), _rows(_reloaded(module, build, scratch), inputs), _LOST)
    yield "gradients"
    leaves = [frames.values.clone().requires_grad_() for frames in inputs]
    output = module.train()(*(x.with_values(leaf * 1) for x, leaf in zip(inputs, leaves, strict=True)))
    values = output.values[output.mask] if isinstance(output, Frames) else output
    _gradients((values * torch.randn_like(values)).sum(), leaves, list(module.parameters()))


def _frozen(module: nn.Module, inputs: list[Frames], shapes: Callable[[Any, Any], None]) -> Checks:
    before = copy.deepcopy(inputs)
    with torch.no_grad():
        shapes(module, module.eval()(*inputs))
    expect(all(torch.equal(a.values, b.values) for a, b in zip(before, inputs, strict=True)), "it changes its input")
    rows = _rows(module, inputs)
    expect(all(row.isfinite().all() for row in rows), "the output is not finite")
    _same(rows, _rows(module, inputs), "the output is random, even outside training")
    yield "padding"
    _same(rows, _rows(module, [repadded(x, 7) for x in inputs]), "the output changes with the padding. Use the masks.")
    yield "independence of the batch"
    alone = [_rows(module, [Frames.pad([x.unpad()[row]]) for x in inputs])[0] for row in range(len(rows))]
    _same(rows, alone, "a clip's output changes with the other clips in its batch")
    yield "bfloat16"
    with Runtime(precision="bfloat16").autocast():
        expect(all(row.isfinite().all() for row in _rows(module, inputs)), "the output is not finite")


@torch.no_grad()
def _rows(module: nn.Module, inputs: Sequence[Frames]) -> list[Tensor]:
    output = module.eval()(*inputs)
    return output.unpad() if isinstance(output, Frames) else list(output)


def _same(first: Sequence[Tensor], second: Sequence[Tensor], fault: str) -> None:
    for a, b in zip(first, second, strict=True):
        expect(a.shape == b.shape and (a - b).abs().max() <= TOLERANCE * a.abs().max() + 1e-6, fault)


def _reloaded(module: nn.Module, build: Callable[[], Any], scratch: Path) -> Any:
    save_weights(scratch / "weights", module.state_dict())
    torch.manual_seed(1)
    fresh = build()
    fresh.load_state_dict(load_weights(scratch / "weights"))
    return fresh


def _gradients(value: Tensor, inputs: Sequence[Tensor], parameters: Sequence[Tensor]) -> None:
    expect(value.requires_grad, "the output is detached from the graph")
    value.backward()
    for what, tensors in {"its input": inputs, "any parameter": [p for p in parameters if p.requires_grad]}.items():
        found = [tensor.grad for tensor in tensors if tensor.grad is not None]
        expect(all(gradient.isfinite().all() for gradient in found), "a gradient is not finite")
        expect(not tensors or any(gradient.any() for gradient in found), f"no gradient reaches {what}")
