import importlib.util
import itertools
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import pytest
from click.testing import CliRunner
from matplotlib.text import Text
from PIL import Image

from icm.analysis import figures
from icm.analysis.study import study_runs
from icm.cli import main
from icm.config import load_settings
from icm.saving.folder import write_settings
from tests.analysis.made_runs import learns_at, make_group, make_run


def report(*arguments):
    return CliRunner().invoke(main, ["report", *map(str, arguments)])


@pytest.fixture
def runs(tmp_path):
    make_group(tmp_path / "runs", [learns_at(100), learns_at(200)])
    return tmp_path / "runs"


def test_the_threshold_reaches_the_page(runs, tmp_path):
    result = report(runs, "--html", tmp_path / "page.html", "--threshold", "-0.25")
    assert (result.exit_code, result.stdout) == (0, f"Wrote {tmp_path / 'page.html'}\n")
    assert "Reached -0.25" in (tmp_path / "page.html").read_text()


def test_killed_failed_empty_and_damaged_runs_are_all_reported(runs, tmp_path):
    killed = make_run(runs / "killed", [5] * 30, seed=2, status="running")
    with (killed / "episodes.csv").open("a") as file:
        file.write("310,0,777777,0,1")
    make_run(runs / "failed", [], seed=3, status="failed", error="The simulator caught fire.")
    (runs / "empty").mkdir()
    write_settings(runs / "empty", load_settings(values={"env.id": "Other-v0"}))
    (make_run(runs / "damaged", [1], seed=4) / "config.yaml").write_text("ppo: [")
    result = report(runs, "--html", tmp_path / "page.html")
    assert result.exit_code == 0 and "A run is left out" in result.stderr
    page = (tmp_path / "page.html").read_text()
    assert "<td>killed</td><td>2</td><td>unfinished</td><td>300</td><td>30</td><td>5</td>" in page
    for text in ("The simulator caught fire.", "No episode has ended", "damaged/config.yaml, line 1"):
        assert text in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing --html page.html", "missing does not exist"),
        ("runs/seed-0/episodes.csv --html page.html", "is a file"),
        ("runs", "--html FILE"),
        ("runs --html runs", "it is a folder"),
        ("runs --html missing/page.html", "there is no folder"),
        ("runs --html runs/seed-0/episodes.csv", "belongs to a run"),
        ("runs --html page.html --threshold nan", "finite"),
        ("runs --figures runs/seed-0/episodes.csv", "Cannot create"),
    ],
)
def test_bad_input_gets_one_line(runs, monkeypatch, arguments, message):
    monkeypatch.chdir(runs.parent)
    result = report(*arguments.split())
    assert result.exit_code == 2 and message in result.stderr and result.stderr.count("\n") == 1


def test_a_missing_extra_is_named(runs, tmp_path, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "plotly" else find_spec(name))
    result = report(runs, "--html", tmp_path / "page.html")
    assert result.exit_code == 2 and "pip install '.[report]'" in result.stderr


def test_figures_keep_names_as_text(tmp_path):
    name = r"$\nosuch{$ <b>"
    for place, start in enumerate((None, name)):
        settings = {"env.id": f"../{name}", "init_from": start}
        visits = [(100, 0.0, 0.0, 1, 1.0)]
        make_run(tmp_path / f"runs/{place}", learns_at(100), 0, settings, visits=visits, coordinates=[name, "y"])
    assert report(tmp_path / "runs", "--figures", tmp_path / "figures", "--format", "svg").exit_code == 0
    files = sorted((tmp_path / "figures").iterdir())
    charts = ("bonus", "final", "improvement", "learning", "solved", "visits-1", "visits-2")
    assert [file.name for file in files] == [f"nosuch-b-{chart}.svg" for chart in charts]
    for file in files:
        assert name in "".join(ElementTree.parse(file).getroot().itertext())


def test_figures_are_png_by_default(runs, tmp_path):
    assert report(runs, "--figures", tmp_path / "figures").exit_code == 0
    with Image.open(tmp_path / "figures/MountainCar-v0-learning.png") as picture:
        assert (0x00, 0x72, 0xB2) in {colour for _, colour in picture.convert("RGB").getcolors(100_000)}


def test_reports_need_no_torch_and_diagnoses_no_extra(runs, tmp_path):
    script = f"""
import sys
import icm.analysis.diagnoses
assert not {{"scipy", "plotly", "matplotlib", "jinja2"}} & set(sys.modules)
from icm.analysis.report import write_report
write_report([{str(runs)!r}], {str(tmp_path / "page.html")!r})
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_long_titles_and_labels_are_drawn_whole(tmp_path):
    title = "my_package.environments.warehouse:" + "AVeryLongName" * 8
    for end in "12":
        make_run(tmp_path / end, learns_at(100), 0, {"env.id": title, "init_from": "runs/earlier/" * 9 + end})
    (task,) = study_runs([tmp_path]).tasks
    with matplotlib.rc_context(figures._STYLE):
        for _, heading, figure in itertools.islice(figures._figures(task, None), 0, 3, 2):  # a legend, and rows
            figures._add_title(figure, heading)
            figure.draw_without_rendering()
            drawn, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
            assert min(drawn.x0, drawn.y0, width - drawn.x1, height - drawn.y1) >= 0
            text = "".join("".join(one.get_text() for one in figure.findobj(Text)).split())
            assert title in text and "earlier/1)" in text and "earlier/2)" in text
