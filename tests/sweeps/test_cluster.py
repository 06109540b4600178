import os

from icm.sweeps.cluster import kept_private


def test_each_private_ray_of_a_process_reads_its_own_token():
    """Or a notebook's second `compare` would be refused by the Ray that it had just started."""
    tokens = set()
    for _ in range(2):
        with kept_private():
            from ray._raylet import AuthenticationTokenLoader

            tokens.add(token := AuthenticationTokenLoader.instance().get_raw_token())
            assert token == os.environ["RAY_AUTH_TOKEN"]
    assert len(tokens) == 2
