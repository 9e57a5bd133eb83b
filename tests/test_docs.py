"""The docs name files that exist, and install by path."""

import re
from pathlib import Path

import pytest

from tfm_paper.errors import UserError, require_extra

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "tfm_paper"
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("data/**/*.md")]


def modules_named(page):
    return re.findall(r"`([\w/]+\.py)`", (ROOT / page).read_text("utf-8"))


def test_the_map_of_the_paper_leads_to_files():
    for name in modules_named("docs/paper.md"):
        assert (PACKAGE / name).exists() or (ROOT / name).exists(), name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_and_installs_give_a_path(page):
    text = page.read_text("utf-8")
    for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
    assert not re.search(r"pip install [^\n`]*(?<!/)tfm.paper", text)


def test_a_missing_extra_is_installed_by_path():
    with pytest.raises(UserError, match=re.escape("pip install -e '.[serve]'")):
        require_extra("serve", "a_package_that_is_absent")
