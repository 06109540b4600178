"""Finding a preset by its name."""

from functools import cache
from pathlib import Path

from icm.config.yaml_text import Document, read_yaml_file
from icm.errors import InputError, did_you_mean
from icm.system.paths import user_path

CLASSIC = "classic"


@cache
def presets() -> dict[str, Path]:
    package = Path(__file__).resolve().parents[1]
    # The wheel carries the checkout's configs/ as icm/presets/.
    folder = package / "presets" if (package / "presets").is_dir() else package.parent / "configs"
    return {file.stem: file for file in sorted(folder.glob("*.yaml"), key=lambda file: file.stem)}


def preset_summary(file: Path) -> str:
    """The comment on a preset's first line."""
    return file.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")


def is_preset(file: Path) -> bool:
    return file.stem in presets() and file.resolve() == presets()[file.stem].resolve()


def read_preset(file: Path) -> Document:
    """A checkout's presets may be edited between two runs of one process."""
    return _read_once(file, file.read_bytes())


@cache
def _read_once(file: Path, content: bytes) -> Document:
    return read_yaml_file(file)


def find_config(name: str | Path, beside: Path | None = None) -> Path:
    """The file of that name if there is one, else the preset. `beside` is the file that names it."""
    path, known = user_path(name), presets()
    if beside and is_preset(beside) and str(name) in known:
        return known[str(name)]
    if beside and (beside.parent / path).is_file():
        return beside.parent / path
    if path.exists() and not path.is_dir():
        return path
    if str(name).lower() in known:
        return known[str(name).lower()]
    if (path / "config.yaml").is_file():
        raise InputError(f"{name} is a run folder. Its settings are in {path / 'config.yaml'}.")
    hint = did_you_mean(path.stem, known) or " `config --list` shows the presets."
    raise InputError(f"There is no file or preset '{name}'.{hint}")
