from datetime import datetime, timedelta, timezone

import numpy as np
import pytest

import memoryd

NOW = datetime(2030, 1, 1, tzinfo=timezone.utc)


def test_times_are_aware_and_durations_are_seconds(clock, memory):
    clock(NOW)
    there = datetime(2024, 5, 8, 9, tzinfo=timezone(timedelta(hours=2)))
    found = memory.get(memory.put(value={"at": there}, observed_at=there, ttl=1.1).id)
    assert (found.observed_at, found.value, found.expires_at) == (
        there,
        {"at": there},
        NOW + timedelta(seconds=1.1),
    )
    assert memory.count(where={"$not": {"observed_at": {"$gt": there}}}) == 1
    for faulty in [{"observed_at": datetime(2024, 5, 8)}, {"value": datetime(2024, 5, 8)}]:
        with pytest.raises(memoryd.InvalidRequest, match="time zone"):
            memory.put("naive", **faulty)


@pytest.mark.parametrize("kind", ["<f4", "<f8", ">f4", "float16", "int64"])
def test_numpy_vectors_come_back_exactly(memory, kind):
    vector = (np.arange(1, 17) / 3).astype(kind)[::2]
    found = memory.get(memory.put(vector=vector, model="m", importance=np.float32(0.5)).id, with_vector=True)
    assert np.array_equal(np.asarray(found.vector), vector)
    assert memory.recall(vector=vector, model="m")[0].similarity == pytest.approx(1)


def test_what_cannot_be_sent_is_refused_and_the_client_goes_on(memory):
    for value, cause in [(object(), "object"), (2**64, "64 bits"), ("\ud800", "surrogate")]:
        with pytest.raises(memoryd.InvalidRequest, match=cause):
            memory.put(value=value)
    with pytest.raises(memoryd.TooLarge):
        memory.put(value=bytes(65 << 20))
    with pytest.raises(memoryd.InvalidRequest):
        memory.for_user(None)
    large = bytes(range(256)) * (60 << 10)
    assert memory.get(memory.put(value=large).id).value == large


def test_a_list_is_read_only_as_far_as_it_is_used(memory):
    memory.batch(("put", {"value": number}) for number in range(450))
    listed = memory.list()
    assert next(listed).value == 0
    memory.put(value=450)
    assert [it.value for it in listed] == list(range(1, 451))
    assert [it.value for it in memory.list(limit=250, newest_first=True)] == list(range(450, 200, -1))


def test_listed_memories_can_be_imported_by_another_user(memory):
    memory.put("fact", vector=np.ones(3), model="m")
    other = memory.for_user("other")
    assert other.import_(memory.list(with_vector=True)).stored == 1
    assert list(other.list(with_vector=True)) == list(memory.list(with_vector=True))


def test_backups_and_archives_come_back_and_replace_no_file(home, clock, memory):
    clock(NOW)
    memory.put(value=np.random.default_rng(1).bytes(3 << 20))
    before = list(memory.list())
    assert memory.backup(home.path / "backup").memories == 1
    clock(NOW + timedelta(days=2))
    with pytest.raises(FileExistsError):
        memory.archive(home.path / "backup", timedelta(days=1))
    assert (memory.archive(home.path / "archive", timedelta(days=1)).deleted, memory.count()) == (1, 0)
    assert (memory.restore(home.path / "archive").restored, list(memory.list())) == (1, before)
    assert memory.restore(home.path / "backup").unchanged == 1
