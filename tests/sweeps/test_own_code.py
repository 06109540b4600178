"""Which of the user's files trials need: what goes to a cluster, and what may not change. Nothing here starts Ray."""

import hashlib
import sys
from pathlib import Path

import pytest

from icm.errors import InputError
from icm.sweeps.reading import read_plan
from icm.sweeps.same_code import SweepCode
from icm.sweeps.trials import Outcome
from icm.sweeps.workplace import workplace_for

NEEDED = {
    "mine.py": "def make(maps):\n    from world import rooms\n    return open('level.txt'), 'credentials.json', '.'",
    "world/__init__.py": "",
    "world/rooms.py": "from .doors import locks",
    "world/doors/locks.py": "",
    "level.txt": "",
    "maps/one.txt": "",
}
OTHERS = ["credentials.json", "id_rsa", "notes.txt", "other.py", "world/unused.py", "maps/.env", "maps/server.pem"]


@pytest.fixture
def plan(project):
    for name, text in (NEEDED | dict.fromkeys(OTHERS, "")).items():
        (project.path / name).parent.mkdir(parents=True, exist_ok=True)
        (project.path / name).write_text(text)
    project.write({"env.id": "mine:make", "env.kwargs.maps": "maps"})
    return read_plan(project.path / "plan.yaml")


def sent(plan, *asked_for):
    modules = SweepCode(plan.variants, None).modules
    return set(workplace_for(plan.variants, None, modules, True, map(Path, asked_for)).files)


def test_only_what_is_needed_or_named_goes_to_a_cluster(plan, caplog):
    assert sent(plan) == set(NEEDED)
    assert all(name in caplog.text for name in NEEDED)
    assert sent(plan, "credentials.json") == {*NEEDED, "credentials.json"}
    with pytest.raises(InputError, match="--send takes a file or a folder in the working directory"):
        sent(plan, "..")
    with Path("maps/huge.bin").open("wb") as file:
        file.truncate(100_000_001)
    with pytest.raises(InputError, match=r"limit of 100 MB.*huge\.bin"):
        sent(plan)


def test_a_full_path_in_the_code_is_of_the_nodes_own_disk(plan):
    Path("world/doors/locks.py").write_text(f"NOTES = {str(Path('notes.txt').absolute())!r}")
    assert sent(plan) == set(NEEDED)


def test_a_trial_of_an_earlier_release_is_compared_by_the_module_that_it_names(plan):
    earlier = Outcome(status="finished", code_sha256=hashlib.sha256(Path("mine.py").read_bytes()).hexdigest())
    SweepCode(plan.variants, None).require_same_as_in(Path("trial"), plan.variants[0], earlier)
    Path("mine.py").write_text("def make(maps): ...")
    with pytest.raises(InputError, match="another task"):
        SweepCode(plan.variants, None).require_same_as_in(Path("trial"), plan.variants[0], earlier)


def test_a_factory_is_compared_by_the_modules_that_it_uses_too(plan):
    mine = sys.modules["mine"]

    def code():
        return SweepCode([], lambda: mine.make("maps"))

    outcome = code().stamped(Outcome(status="finished"))
    code().require_same_as_in(Path("trial"), plan.variants[0], outcome)
    Path("world/doors/locks.py").write_text("STIFF = True")
    with pytest.raises(InputError, match=r"locks\.py differs"):
        code().require_same_as_in(Path("trial"), plan.variants[0], outcome)
