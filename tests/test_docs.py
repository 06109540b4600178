"""The manual's examples run as they are printed."""

import re
import shlex

import pytest

from benchmarks.page import PAGE, with_tables
from tests.support import ROOT, cli, summary

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def first_block(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)[1]


def test_your_own_environment_is_checked_and_solved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "corridor.py").write_text(first_block("environments.md", "python"))
    results = [cli(*shlex.split(line)[2:]) for line in first_block("environments.md", "sh").splitlines()]
    assert [result.exit_code for result in results] == [0, 0, 0]
    assert "Success rate  100%" in results[-1].stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_merge_is_left_unfinished(page):
    assert not re.search("^(<{7}|>{7})", page.read_text(encoding="utf-8"), re.MULTILINE)


def test_the_python_example_stops_early_with_a_trained_agent(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(first_block("python.md", "python"), {})
    assert summary(tmp_path / "runs/pole")["status"] == "stopped"
    assert summary(tmp_path / "runs/pole")["mean_return"] >= 100


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        titles = re.findall("^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_results_page_shows_the_recorded_results():
    page = PAGE.read_text(encoding="utf-8")
    assert "| plain ppo |" in page.lower() and with_tables(page) == page
