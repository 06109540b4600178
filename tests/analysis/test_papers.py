import re

import pytest

import icm
from tests.analysis.made_runs import learns_at, make_group
from tests.support import cli, rows

AWKWARD = r"=[a_b] | 5% & <i>$x^2$</i> \input{y}"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    make_group(folder / "plain", [[-2.0] * 400] * 3, {"curiosity.kind": "none"})
    make_group(folder / "ours", [learns_at(100)] * 3, {"label": AWKWARD, "ppo.lr": 0.1}, visits=[(100, 0, 0, 5, 1.0)])
    return folder


def table(runs, file, *options):
    result = cli("report", runs, "--table", file, "--threshold", 0.5, *options)
    assert result.exit_code == 0, result.stderr
    return file.read_text(encoding="utf-8")


def test_csv_has_numbers_and_no_formula(runs, tmp_path):
    table(runs, tmp_path / "t.csv")
    plain, ours = rows(tmp_path / "t.csv")
    assert (plain["setting"], plain["final_return"], plain["median_steps"], plain["p_ends_higher"]) == (
        "PPO",
        "-2",
        "",
        "",
    )
    assert (ours["setting"], ours["whole_run_return"], ours["seeds_reached"]) == (f"'{AWKWARD}", "0.75", "3")


def test_names_stay_text_in_markdown_and_latex(runs, tmp_path):
    from markdown_it import MarkdownIt

    html = MarkdownIt().enable("table").render(table(runs, tmp_path / "t.md"))
    assert r"<td>=[a_b] | 5% &amp; &lt;i&gt;$x^2$&lt;/i&gt; \input{y}</td>" in html
    latex = table(runs, tmp_path / "t.TEX")
    assert r"={[}a\_b] \textbar{} 5\% \& \textless{}i\textgreater{}\$x\textasciicircum{}2\$" in latex
    assert r"\textbackslash{}input\{y\} & 3 & 4,000 & 1 [1, 1]" in latex and r"100\% [100\%, 100\%]" in latex
    assert "PPO & 3 & 4,000 & $-$2 [$-$2, $-$2]" in latex


def test_a_report_shows_itself_with_names_as_text(runs):
    report = icm.report(runs)
    assert [row["Setting"] for row in report.table] == ["PPO", AWKWARD] and AWKWARD in str(report)
    assert "<i>" not in report._repr_html_() and report._repr_html_().count("data:image/png") == 2


def test_one_label_never_pools_different_settings(tmp_path):
    for rate in (0.1, 0.2):
        make_group(tmp_path / str(rate), [[rate] * 9], {"label": "Ours", "ppo.lr": rate})
    settings = [row["Setting"] for row in icm.report(tmp_path, names={"ppo.lr": "rate"}).table]
    assert settings == ["Ours (rate=0.1)", "Ours (rate=0.2)"]


def test_letters_that_the_font_lacks_are_pointed_out(runs, tmp_path, caplog):
    icm.report(runs, figures=tmp_path, names={"PPO": "好奇心"}, width=3)
    assert "lacks some letters" in caplog.text


def test_variants_tasks_and_axes_are_renamed(runs, tmp_path):
    names = ["--name", "PPO", "Baseline", "--name", "MountainCar-v0", "Hill", "--name", "Steps", "Frames seen"]
    text = table(runs, tmp_path / "t.md", *names, "--figures", tmp_path, "--format", "svg")
    assert "### Hill" in text and "| Baseline |" in text and "| Frames seen |" in text
    assert r"Seeds & \$n\$ & Final return" in table(runs, tmp_path / "t.tex", "--name", "Steps", "$n$")
    assert all(f">{name}<" in (tmp_path / "Hill-learning.svg").read_text() for name in ("Frames seen", "Baseline"))


@pytest.mark.parametrize(("options", "points"), [((), 234), (("--width", "127 mm"), 360)])
def test_a_pdf_is_exactly_as_wide_as_the_column(runs, tmp_path, options, points):
    assert cli("report", runs, "--figures", tmp_path, "--format", "pdf", *options).exit_code == 0
    widths = {
        file.stem: float(re.search(rb"MediaBox \[ 0 0 (\S+)", file.read_bytes())[1]) for file in tmp_path.iterdir()
    }
    assert widths.pop("MountainCar-v0-visits-1") == 486 and set(widths.values()) == {points}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("t.xlsx", (), "must end in .csv, .md or .tex"),
        ("episodes.csv", (), "belongs to a run's own file"),
        ("t.csv", ("--name", "Retrun", "Score"), "Did you mean 'Return'?"),
        ("t.csv", ("--name", "PPO", AWKWARD), "the same name"),
        ("t.csv", ("--width", "300"), "from 2 to 20 inches"),
    ],
)
def test_bad_options_write_nothing(runs, tmp_path, name, options, message):
    result = cli("report", runs, "--table", tmp_path / name, *options)
    assert result.exit_code == 2 and message in result.stderr and not list(tmp_path.iterdir())
