"""A search's measures, from its files and a reference."""

from pathlib import Path

from givekws.data.hits import FORMATS, KEYWORDS, SECONDS
from givekws.data.keywords import read_keywords
from givekws.errors import UserError
from givekws.files import read_text
from givekws.kaldi.text_tables import read_rows
from givekws.scoring.detections import read_detections
from givekws.scoring.excerpts import Excerpts, read_segments
from givekws.scoring.references import find_occurrences, read_tokens, within_segments
from givekws.scoring.term_weighted import evaluate_search


def score_search_files(
    reference: Path,
    hits: Path,
    keywords: Path | None,
    seconds: float | None,
    ecf: Path | None,
    segments: Path | None,
    rule: str,
) -> dict[str, float]:
    """`hits` may be a search's folder, which also has the keywords and the seconds."""
    texts, folder = read_keywords(keywords) if keywords else None, hits.is_dir()
    if folder:
        texts = texts or {name: text for _, (name, text) in read_rows(hits / KEYWORDS, maxsplit=1)}
        hits, seconds = hits / FORMATS["kwslist"], seconds or float(read_text(hits / SECONDS))
    if not texts or not (seconds or ecf):
        raise UserError("give --keywords and --seconds or --ecf, since hits alone do not tell what was searched")
    found, tokens = read_detections(hits), read_tokens(reference)
    if segments and not (tokens := within_segments(tokens, read_segments(segments))):
        raise UserError(f"no word of {reference} lies in the utterances or recordings of {segments}")
    if found and tokens and {token.file for token in tokens}.isdisjoint(hit.file for hit in found):
        raise UserError(
            f"the hits are in '{found[0].file}', but the reference has other recordings, such as '{tokens[0].file}'. "
            "If those are utterances, give --segments."
        )
    occurrences = find_occurrences(tokens, texts)
    if ecf:
        excerpts = Excerpts(ecf)
        seconds, found = excerpts.seconds, [x for x in found if excerpts.hold(x.file, x.channel, x.start, x.end)]
        for own in occurrences.values():
            own[:] = [x for x in own if excerpts.hold(x.file, x.channel, x.start, x.first_word_end)]
    elif seconds and not segments and not folder and any(hit.start >= seconds for hit in found):
        raise UserError(f"{seconds:g} s is too short for these hits. Give the length of all recordings.")
    return evaluate_search(found, occurrences, seconds or 0, rule)
