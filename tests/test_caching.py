"""The cache that readers, models and tiles share."""

import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from wsisr.caching import Cache


def test_the_least_recently_used_goes_first():
    cache, made = Cache(2), []
    for key in "abacab":
        assert cache.get(key, lambda key: made.append(key) or key.upper()) == key.upper()
    assert made == list("abcb")
    assert pickle.loads(pickle.dumps(cache)).get("a", lambda _: "anew") == "anew"


def test_a_thread_that_waited_for_a_failure_makes_the_value_itself():
    cache, begun, failing = Cache(4), threading.Event(), threading.Event()

    def spoilt(keys):
        begun.set(), failing.wait(60)
        raise ValueError

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(cache.get_all, ["good", "bad"], spoilt)
        begun.wait(60)
        second = pool.submit(cache.get_all, ["other", "good"], lambda keys: failing.set() or keys)
        assert second.result(60) == ["other", "good"]
        with pytest.raises(ValueError):
            first.result()


@pytest.mark.filterwarnings("ignore:This process")
def test_a_child_does_not_wait_for_what_its_parent_was_making_at_the_fork():
    cache = Cache(1)

    def forking(key):
        child = multiprocessing.get_context("fork").Process(target=cache.get, args=(key, str), daemon=True)
        child.start(), child.join(60)
        return [child.exitcode]

    assert cache.get("key", forking) == [0]
