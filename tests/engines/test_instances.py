"""Instances of gigatoken, in bounded memory."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from hf_lazydata.engines import instances


def test_instances_are_renewed_when_memory_grows(monkeypatch):
    class Cache:
        size = 0

        def grow(self):
            self.size += 100_000_000
            return self.size // 100_000_000

    alive = weakref.WeakKeyDictionary()

    def make():
        alive[cache := Cache()] = True
        return cache

    monkeypatch.setattr(instances.Instances, "_memory", lambda _: sum(cache.size for cache in alive))
    pool = instances.Instances(make, 2, 2)
    assert [pool.run(Cache.grow) for _ in range(7)] == [1, 2, 3, 4, 5, 1, 2]


def test_callers_beyond_the_threads_take_turns():
    made, both_in_use = [], threading.Barrier(2, timeout=30)

    def make():
        made.append(threading.Lock())
        return made[-1]

    def use(instance):
        assert instance.acquire(blocking=False)
        both_in_use.wait()
        instance.release()

    pool = instances.Instances(make, 2, 2)
    with ThreadPoolExecutor(6) as callers:
        list(callers.map(pool.run, [use] * 60))
    assert len(made) == 2


def test_an_interrupted_call_does_not_keep_its_turn():
    class Interrupting(list):
        def pop(self):
            self.clear()
            raise KeyboardInterrupt

    pool = instances.Instances(list, 1, 1)
    pool._idle = Interrupting(pool._idle)
    with pytest.raises(KeyboardInterrupt):
        pool.run(len)
    assert pool.run(len) == 0
