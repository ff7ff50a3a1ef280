"""The manual against the product. Other tests run its code: see test_run, test_sentences and test_spotter."""

import re
import shlex

import pytest
from helpers import ROOT

from givekws.cli import build_parser
from givekws.cli.arguments import COMMANDS
from givekws.config import Config, parse_overrides

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("egs/*/README.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@each_page
def test_every_command_that_is_shown_has_valid_arguments(page):
    shown = re.findall(r"^ *(givekws|[\w./]*run\.sh) (.*)", page.read_text().replace("\\\n", ""), re.MULTILINE)
    for program, line in (row for row in shown if not re.search(r"^is |[.]{3}|\[-", row[1])):
        words = shlex.split(re.sub(r"--(stop-)?stage \d", "", line), comments=True)
        if program != "givekws":
            words = ["stage", "score", "--recipe=.", "--layout=custom", "--default-config=x", *words]
        arguments = build_parser().parse_args(words)
        assert program == "givekws" or parse_overrides(arguments.set).keys() <= Config.model_fields.keys()


@each_page
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_command_and_setting_is_in_the_manual():
    commands, settings = ((ROOT / f"docs/{name}.md").read_text() for name in ("commands", "configuration"))
    assert [name for name in COMMANDS if not re.search(rf"`(givekws )?{name}[ `]", commands)] == []
    sections = [value for value in Config().model_dump().values() if isinstance(value, dict)]
    assert [key for section in sections for key in section if f"`{key}`" not in settings] == []
