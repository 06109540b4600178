"""In a real kernel, with a class that only the notebook has."""

import nbformat
from nbclient import NotebookClient

from tests.support import ROOT, SMALL

CELLS = [
    (ROOT / "examples/cellar.py").read_text() + f"\nimport icm\nsmall = {SMALL}",
    "icm.check(Cellar)",
    "agent = icm.train(Cellar, 256, out='run', settings=small)",
    "icm.compare(Cellar, 256, seeds=1, out='both', settings=small, cores=2)",
    "icm.report('run', 'both/curiosity.kind=none_seed=0')",
    "Cellar.observe = lambda self: np.zeros(3)\n"
    "try:\n    icm.compare(Cellar, 256, seeds=1, out='both', settings=small)\n"
    "except icm.InputError as error:\n    print(error)",
]


def test_every_function_shows_itself(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in CELLS])
    NotebookClient(notebook, timeout=240, resources={"metadata": {"path": tmp_path}}).execute()
    _, checked, trained, compared, reported, again = (
        "".join(output.get("data", {}).get("text/html", output.get("text", "")) for output in cell.outputs)
        for cell in notebook.cells
    )
    assert "Cellar</td>" in checked and "No fault(s) found" in checked
    assert '<progress value="1.000"' in trained and "Trained to step 256" in trained
    assert "2/2 trials" in compared
    for html in (compared, reported):
        assert html.count("<h3>Cellar #") == 1 and "<td>PPO</td>" in html and "data:image/png" in html
    assert "Your environment differs from the code that" in again
