import numpy as np
import psutil

from icm.system.resources import keep_freed_memory, untouched_zeros


def test_a_large_store_takes_memory_only_as_it_is_written():
    keep_freed_memory()
    np.empty(2**26, np.uint8)  # freed at once, so that `np.zeros` would reuse this block and fill it
    before = psutil.Process().memory_info().rss
    column = untouched_zeros((2**22, 4), np.float32)  # 64 MiB
    column[5] = 1
    assert psutil.Process().memory_info().rss - before < 2**24
    assert column[:7].sum(1).tolist() == [0, 0, 0, 0, 0, 4, 0]
    assert untouched_zeros((3, 0), bool).shape == (3, 0)
