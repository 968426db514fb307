import pytest

from compendium.parallel import map_in_threads


@pytest.mark.parametrize("thread_count", [1, 3])
def test_map_keeps_the_order_and_reads_a_generator_lazily(thread_count, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", str(thread_count))
    items = iter(range(50))
    results = map_in_threads(lambda item: item**2, items)
    assert [next(results) for _ in range(5)] == [0, 1, 4, 9, 16]
    assert next(items) <= 5 + thread_count
    results.close()
    with pytest.raises(ZeroDivisionError):
        list(map_in_threads(lambda item: 1 / item, [1, 0, 2]))
