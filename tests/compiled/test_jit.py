import numba
import pytest

from icm.compiled import jit


def double(number):
    return 2 * number


def zero_the_code(content):
    """Leaves a pickle that loads."""
    middle = len(content) // 4
    return content[:middle] + bytes(64) + content[middle + 64 :]


DAMAGE = {
    "emptied": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "garbage": lambda content: b"no pickle",
    "zeroed": zero_the_code,
}


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_rebuilt(tmp_path, monkeypatch, suffix, damage):
    def compilations():
        entry = jit.entry_kernel(double)
        assert jit.bind(entry, 21)(21) == 42
        return entry.stats.cache_misses[(numba.int64,)]

    monkeypatch.setattr(jit, "cache_folder", lambda: tmp_path)
    assert [compilations(), compilations()] == [1, 0]
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert [compilations(), compilations()] == [1, 0]
