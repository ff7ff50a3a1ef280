"""Search joined sentences of grid_qeks: recall, false alarms, and what the first pass loses. See docs/search.md."""

import argparse
import math
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from givekws import Spotter
from givekws.augment.augmentation import CLEAN, Augmentation
from givekws.augment.noise import NoiseBank
from givekws.data.clip import Clip
from givekws.data.datadir import DataDir
from givekws.data.media import read_media
from givekws.data.recordings import Recording
from givekws.files import write_lines
from givekws.inference.enrollment import enroll_keyword
from givekws.kaldi.text_tables import read_rows
from givekws.media.activity import SAMPLES
from givekws.media.video import FRAME_RATE
from givekws.media.writing import write_video
from givekws.scoring.detections import Detection
from givekws.scoring.matching import MAX_DISTANCE, correct
from givekws.scoring.references import find_occurrences, read_tokens
from givekws.scoring.term_weighted import evaluate_search
from givekws.search.first_pass import span_lengths
from givekws.search.rescoring import Candidate, SpanScorer
from givekws.utils.process import tune_process


def default_thresholds(spotter):
    return spotter.thresholds.for_search(spotter.model.head_names, None, None)


def any_span_finds(spotter, keyword, recording, occurrence):
    """Try every start and length that a search could reach, and that would count as this occurrence."""
    low, *_, high = span_lengths(keyword)
    middle, reach = (occurrence.start + occurrence.end) / 2 * FRAME_RATE, MAX_DISTANCE * FRAME_RATE
    first = max(0, math.floor(middle - reach - high / 2))
    block = replace(recording, start=first / FRAME_RATE).head(math.ceil(2 * reach) + high + 1)
    scorer = SpanScorer(spotter.model, [keyword], block, spotter.runtime)
    thresholds = default_thresholds(spotter)
    starts, lengths = range(block.frames), range(low, high + 1)
    scorer.score([Candidate(0, s, s + n) for s in starts for n in lengths if abs(first + s + n / 2 - middle) <= reach])
    return any(logit >= thresholds[scorer.head(candidate)] for candidate, logit in scorer.logits.items())


def join(corpus, sentences, augmentation, out):
    """Write the video and its word times. The noise is set for each sentence, and its audio cut to its video."""
    words, lines, videos, audios, starts = defaultdict(list), [], [], [], {}
    for _, (recording, _, start, length, word) in read_rows(corpus / "words.ctm"):
        words[recording].append((float(start), length, word))
    for name, file in sentences.items():
        clip, starts[name] = Clip(name, name, "", file, file), sum(map(len, videos)) / FRAME_RATE
        lines += [f"{out.stem} 1 {starts[name] + start:.2f} {length} {word}" for start, length, word in words[name]]
        videos.append(next(read_media("video", [clip])))
        samples = augmentation.apply(clip, next(read_media("audio", [clip])))
        audios.append(np.pad(samples, (0, SAMPLES))[: len(videos[-1]) * SAMPLES])
    samples = np.concatenate(audios)
    write_video(out, (frame for video in videos for frame in video), samples / np.abs(samples).max(), crf=12)
    write_lines(out.with_suffix(".ctm"), lines)
    return starts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "corpus", "noise", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--sets", nargs="+", default=["eval_seen", "eval_blind"])
    parser.add_argument("--snr", type=float)
    parser.add_argument("--keywords", type=int, default=60, help="drawn from each set")
    parser.add_argument("--sentences", type=int)
    parser.add_argument("--no-video", action="store_true")
    parser.add_argument("--every-span", action="store_true", help="also try every span at each occurrence missed")
    args = parser.parse_args()
    tune_process(searching=True)

    sets = {name: DataDir.read(args.corpus / name) for name in args.sets}
    sentences = sorted({(clip.recording, clip.audio) for data in sets.values() for clip in data.clips.values()})
    sentences = dict(sentences[i] for i in np.random.default_rng(0).permutation(len(sentences))[: args.sentences])
    args.out.mkdir(parents=True, exist_ok=True)
    video = args.out / f"joined_{'_'.join(args.sets)}_{len(sentences)}_{args.snr}.mp4"
    starts = join(
        args.corpus,
        sentences,
        CLEAN if args.snr is None else Augmentation.at(args.snr, NoiseBank(args.noise), 0),
        video,
    )

    # One example for each keyword: from training or, if that lacks it, from a sentence that then does not count.
    spotter, streams = Spotter.load(args.model), ["audio"] if args.no_video else ["audio", "video"]
    examples = {
        c.text: c for data in [*sets.values(), DataDir.read(args.corpus / "train")] for c in data.clips.values()
    }
    texts = {}
    for name, data in sets.items():
        spoken = sorted({clip.text for clip in data.clips.values() if clip.recording in sentences})
        texts[name] = np.random.default_rng(0).permutation(spoken)[: args.keywords].tolist()
    chosen = [text for own in texts.values() for text in own]
    keywords = [
        enroll_keyword(spotter.model, t, [t], [Recording.of_clip(examples[t], streams)], spotter.runtime)
        for t in chosen
    ]

    def counts(text, start):
        return not 0 <= start - starts.get(examples[text].recording, math.inf) < 3

    truth = find_occurrences(read_tokens(video.with_suffix(".ctm")), {text: text for text in chosen})
    truth = {text: [x for x in truth[text] if counts(text, x.start)] for text in chosen}
    recording = Recording.of_file(video, streams)
    started = time.monotonic()
    found = spotter.search_recordings(keywords, [recording], default_thresholds(spotter))
    print(f"{recording.seconds:.0f} s, at {recording.seconds / (time.monotonic() - started):.1f} times real time")
    hits = [
        Detection(h.keyword, video.stem, None, h.start, h.end, h.confidence)
        for h in found
        if counts(h.keyword, h.start)
    ]
    for name, own in (texts | {"all": chosen}).items():
        results = evaluate_search([h for h in hits if h.keyword in own], {t: truth[t] for t in own}, recording.seconds)
        print(f"{name}:", *(f"{key} {round(value, 2)}" for key, value in results.items()), flush=True)
    if args.every_span:
        accepted = [hit for hit in hits if hit.confidence >= 0.5]
        places = [(keyword, x) for keyword in keywords for x in truth[keyword.name]]
        missed = [(k, x) for k, x in places if not correct(accepted, {k.name: [x]}, "nist").any()]
        lost = sum(any_span_finds(spotter, keyword, recording, occurrence) for keyword, occurrence in missed)
        print(f"the search finds {len(places) - len(missed)} occurrences, and trying every span {lost} more")


if __name__ == "__main__":
    main()
