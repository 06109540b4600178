"""Finding a preset by its name."""

from pathlib import Path

from icm.errors import InputError, did_you_mean
from icm.paths import user_path


def presets() -> dict[str, Path]:
    package = Path(__file__).resolve().parents[1]
    # The wheel carries the checkout's configs/ as icm/presets/.
    folder = package / "presets" if (package / "presets").is_dir() else package.parent / "configs"
    return {file.stem: file for file in sorted(folder.glob("*.yaml"), key=lambda file: file.stem)}


def preset_summary(file: Path) -> str:
    """The comment on a preset's first line."""
    return file.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")


def find_config(name: str | Path) -> Path:
    """The file of that name if there is one, else the preset."""
    path, known = user_path(name), presets()
    if path.exists() and not path.is_dir():
        return path
    if str(name).lower() in known:
        return known[str(name).lower()]
    if (path / "config.yaml").is_file():
        raise InputError(f"{name} is a run folder. Its settings are in {path / 'config.yaml'}.")
    hint = did_you_mean(path.stem, known) or " `config --list` shows the presets."
    raise InputError(f"There is no file or preset '{name}'.{hint}")
