"""The search for evidence remembers what it has seen. Its answers must not depend on that."""

from random import Random

import pytest

from tapehead.engine import headers
from tapehead.engine.headers import Header
from tapehead.engine.scan import judge
from tests.proof.mutants import search_without


@pytest.mark.parametrize("long_search", [0, 250, 10**6])
def test_faults_may_be_judged_in_any_order(long_search, monkeypatch):
    random, found = Random(0), []
    monkeypatch.setattr(judge, "_LONG_SEARCH", long_search)
    monkeypatch.setattr(headers, "forwards", lambda _, __, start, end: (h for h in found if h.offset >= start))
    for _ in range(500):
        found[:], epoch = [], 0
        for offset in range(100, 1500, 100):
            epoch += random.random() < 0.15
            synced = random.choice([0, 0, 0, random.randrange(0, offset + 1, 100)])
            found.append(Header(offset, offset + 100, random.choice([1] * 12 + [4]), epoch, 0, synced, 0, 0))
        faults = random.choices(range(0, 1600, 50), k=12)
        with search_without(None):
            right = [judge.Search(None, 0, 1500).evidence(fault) for fault in faults]
        search = judge.Search(None, 0, 1500)
        for fault, expected in zip(faults, right, strict=True):
            evidence = search.evidence(fault)
            assert evidence.clear == expected.clear
            assert expected.clear or max(evidence.synced, fault) == max(expected.synced, fault)
