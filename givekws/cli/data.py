"""Commands on data directories and media."""

import functools
import logging
import math
from argparse import Namespace

from givekws.cli.arguments import AUDIO_TRACK, at_least, command, flag, jobs, one_of, option, path
from givekws.errors import UserError, refuse

log = logging.getLogger(__name__)


@command(
    path("data_dir"),
    flag("--no-media", "check the tables without decoding audio and video"),
    flag("--no-wav", "Kaldi's name for --no-media"),
    flag("--no-feats", "do not read the arks of a directory without media; those of others are never read"),
    *(flag(f"--no-{name}", "as in Kaldi; this is never required") for name in ("text", "spk-sort")),
    jobs(1),
)
def validate(args: Namespace) -> None:
    """List every problem in a data directory."""
    from givekws.data.clip import MAX_SENTENCE_SECONDS
    from givekws.data.content import read_content
    from givekws.data.datadir import DataDir
    from givekws.data.tables import has_media
    from givekws.jobs.run import Jobs

    problems: list[str] = []
    data = DataDir.parse(args.data_dir, problems, limit=MAX_SENTENCE_SECONDS)
    if not args.no_media and not args.no_wav:
        content = read_content(data, functools.partial(Jobs(args.nj).map, keep=None))
        problems += content.faults.values()
        if content.faces:
            first = data.clips[content.faces[0]].video
            log.warning(f"{len(content.faces):,} utterances have video that shows more than a mouth, such as {first}.")
            log.warning("Recipes, decoding and search will crop the mouth from it.")
    if not args.no_feats and not has_media(args.data_dir):
        problems += [fault for listed in data.features.values() for fault in listed.faults(data.clips)]
    problems = list(dict.fromkeys(problems))
    refuse(problems, shown=len(problems))
    print(f"{args.data_dir} is valid: {data.describe()}")


@command(path("data_dir"))
def fix_data(args: Namespace) -> None:
    """Sort a data directory's tables, and drop repeated lines and all that lacks its recording."""
    from givekws.data import editing
    from givekws.data.datadir import DataDir

    log.info(f"{args.data_dir}: {editing.fix(args.data_dir)}")
    DataDir.read(args.data_dir, math.inf)  # lists what is left to mend by hand


WAYS = {
    "first": "the first ones (default: spread evenly)",
    "last": "the last ones",
    "shortest": "the shortest ones",
    "speakers": "whole speakers, until there are that many utterances",
    "per-spk": "that many for each speaker",
}


@command(
    path("source"),
    option("count", "COUNT", "utterances, unless a list is given", type=at_least(1), nargs="?"),
    path("dest"),
    one_of(
        *(flag(f"--{way}", described) for way, described in WAYS.items()),
        path("--utt-list", "FILE", "the utterances that start its lines"),
        path("--spk-list", "FILE", "the speakers that start its lines"),
    ),
)
def subset_data(args: Namespace) -> None:
    """Copy a part of a data directory, with the trials that lie within it."""
    from givekws.data import editing
    from givekws.data.datadir import DataDir
    from givekws.kaldi.text_tables import read_rows

    data, listing = DataDir.read(args.source, math.inf), args.utt_list or args.spk_list
    if bool(listing) == bool(args.count):
        raise UserError("give either a count, or --utt-list or --spk-list")
    if listing:
        keys = {fields[0] for _, fields in read_rows(listing)}
        names = [clip.id for clip in data.clips.values() if (clip.id if args.utt_list else clip.speaker) in keys]
    else:
        names = editing.choose(data, next((w for w in WAYS if getattr(args, w.replace("-", "_"))), ""), args.count)
    editing.save(part := editing.subset(data, names), args.dest, [args.source])
    log.info(f"{args.dest}: {part.describe()}")


@command(path("dest"), path("sources", "SOURCE", nargs="+"))
def combine_data(args: Namespace) -> None:
    """Join data directories into one."""
    from givekws.data import editing
    from givekws.data.datadir import DataDir

    whole = editing.combine({source.resolve(): DataDir.read(source, math.inf) for source in args.sources})
    editing.save(whole, args.dest, args.sources)
    log.info(f"{args.dest}: {whole.describe()}")


@command(
    path("video"), path("out", help="an MP4 file"), path("--sheet", "PNG", "also write a contact sheet"), AUDIO_TRACK
)
def crop(args: Namespace) -> None:
    """Cut the mouth from a face video: 96x96 at 25 fps, with its audio."""
    from givekws.data.clip import Clip
    from givekws.data.contact_sheet import write_contact_sheet
    from givekws.files import replacing
    from givekws.media.cropping import MOUTH_SIZE, crop_mouth
    from givekws.media.sources import file_source

    if args.out.suffix.lower() not in (".mp4", ".m4v", ".mov") or args.out.resolve() == args.video.resolve():
        raise UserError(f"{args.out}: expected the name of another file than the input, ending in .mp4")
    with replacing(args.out) as temporary:
        source = file_source(args.video)
        cropped = crop_mouth(source, temporary, with_audio=True, shown=True, audio_track=args.audio_track)
        if not cropped.has_face:
            raise UserError(f"no face was found in {args.video}. {MOUTH_SIZE}")
    for start, end in cropped.gaps:
        log.warning(f"no face was found from {start:g} to {end:g} s, so those frames are grey")
    if args.sheet:
        write_contact_sheet(args.sheet, [Clip(args.video.name, "", "", video=str(args.out.absolute()), limit=math.inf)])
