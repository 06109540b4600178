import re

import numba
import pytest

from icm.compiled import jit


def double(number):
    return 2 * number


@jit.kernel
def fibonacci(number):
    """Recursion keeps it from being inlined away."""
    return number if number < 2 else fibonacci(number - 1) + fibonacci(number - 2)


def invert_the_code(content):
    """Leaves a pickle that loads."""
    start = len(content) // 4
    return content[:start] + bytes(255 - byte for byte in content[start : start + 64]) + content[start + 64 :]


DAMAGE = {
    "emptied": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "garbage": lambda content: b"no pickle",
    "inverted": invert_the_code,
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


def test_an_entry_shares_no_kernel_with_other_builds(monkeypatch):
    """A weak symbol would give way to the process's first build of that kernel, which may round differently."""
    monkeypatch.setattr(jit, "cache_folder", lambda: None)
    entry = jit.entry_kernel(lambda number: fibonacci(number) + 1)
    assert entry(10) == 56
    assert numba.njit(lambda number: fibonacci(number))(10) == 55
    assert not re.search("define (linkonce|weak|internal)", entry.inspect_llvm((numba.int64,)))
