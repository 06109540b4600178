import numpy as np
import pytest

from icm.analysis.columns import read_columns
from icm.analysis.runs import find_runs, read_run, read_runs
from icm.config import load_settings
from icm.config.presets import presets
from icm.errors import InputError
from icm.saving.folder import read_settings, write_settings
from tests.analysis.made_runs import make_run

WRITTEN = "step,env,return,success\n10,0,-1.5,\n2000,0,0.125,1\n"
RESAVED = {
    "as written": WRITTEN.encode(),
    "Excel's UTF-8": WRITTEN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Excel's Unicode text": WRITTEN.replace(",", "\t").encode("utf-16"),
    "old Mac": WRITTEN.replace("\n", "\r").encode(),
    "no last ending": WRITTEN[:-1].encode(),
    "German Excel": b"sep=;\nstep;env;return;success\n10;0;-1,5;\n2000;0;1,25E-01;1\n;;;\n",
    "German LibreOffice": b'"step","env","return","success"\n10,0,"-1,5",\n2000,0,"0,125",1\n',
    "thousands and TRUE": b'step,env,return,success\n10,0,-1.5,\n"2,000",0,0.125,TRUE\n',
    "sorted, moved and annotated": b"note,return,step,success\nbest,0.125,2000,1\n,-1.5,10,\n,,,\n\nmean,-0.7,,\n",
}


@pytest.mark.parametrize("content", RESAVED.values(), ids=RESAVED)
def test_a_resaved_file_gives_the_same_numbers(tmp_path, content):
    (tmp_path / "file.csv").write_bytes(content)
    table = read_columns(tmp_path / "file.csv", ["return", "success", "absent"], finished=True)
    expected = {"step": [10, 2000], "return": [-1.5, 0.125], "success": [np.nan, 1], "absent": [np.nan] * 2}
    np.testing.assert_equal(table, expected)


def test_a_file_torn_at_any_byte_gives_only_whole_rows(tmp_path):
    for size in range(len(WRITTEN) + 1):
        (tmp_path / "file.csv").write_bytes(WRITTEN[:size].encode() + b"\0" * (size % 3))
        whole_rows = max(0, WRITTEN[:size].count("\n") - 1)
        table = read_columns(tmp_path / "file.csv", ["return"], finished=False)
        assert table["return"].tolist() == [-1.5, 0.125][:whole_rows]


def test_a_run_with_only_its_settings_is_empty(tmp_path):
    write_settings(tmp_path, load_settings())
    run = read_run(tmp_path)
    assert (run.status, run.steps, len(run.episodes["return"])) == ("unfinished", 0, 0)


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("config.yaml", "ppo:\n  lr: fast\n", "config.yaml, line 2: ppo.lr must be a number"),
        ("episodes.csv", "10,0,1\n20,0,2\n", "has no `step` column"),
        ("episodes.csv", "step,score\n10,1\n", "has no numbers under `return`"),
    ],
)
def test_a_damaged_run_is_named_and_the_rest_are_read(tmp_path, name, content, problem):
    good, bad = make_run(tmp_path / "good", [1]), make_run(tmp_path / "bad", [1])
    (bad / name).write_text(content)
    (good / "summary.json").write_text('{"status": "fin')
    runs, problems = read_runs([good, bad])
    assert [run.folder for run in runs] == [good]
    assert len(problems) == 1 and problem in problems[0] and str(bad) in problems[0]


AWKWARD = {
    "env.kwargs": {"text": "two\n  lines: here", "nested": {"a": [1, {"b": None}]}, "word": "off"},
    "env.wrappers": [{"id": "ClipReward", "kwargs": {"max_reward": 1}}, "FlattenObservation"],
    "ppo.lr": 2.5e-07,
    "seed": 2**62 + 1,
    "init_from": "a folder\nseed: 3",
}


@pytest.mark.parametrize("preset", [None, *presets()])
def test_settings_are_read_as_they_were_written(tmp_path, preset):
    settings = load_settings(preset, values=None if preset else AWKWARD)
    write_settings(tmp_path, settings)
    assert read_settings(tmp_path) == settings


@pytest.mark.parametrize(
    "text",
    [
        "# edited\nppo.lr: 0.5\n",
        "curiosity:\n  lr: &rate 0.5\nppo:\n  lr: *rate\n",
        "ppo: {\nlr: 0.5}\n",
        "ppo:\n    lr: 0.5\n    epochs: 10\n",
    ],
)
def test_settings_edited_by_hand_are_read_too(tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    assert read_settings(tmp_path).ppo.lr == 0.5


def test_runs_are_found_at_any_depth_once_each_and_in_order(tmp_path):
    runs = [make_run(tmp_path / name, [1]) for name in ("sweep/trial-2", "sweep/trial-10", "sweep/z/deep")]
    make_run(tmp_path / "sweep/.half-copied", [1])
    (tmp_path / "sweep/z/loop").symlink_to(tmp_path / "sweep")
    (tmp_path / "sweep/config.yaml").write_text("of: another program")
    assert find_runs([tmp_path / "sweep", tmp_path / "sweep/z/../trial-2"]) == runs


def test_a_folder_without_runs_is_refused(tmp_path):
    with pytest.raises(InputError, match="no run in or beneath"):
        find_runs([tmp_path])
