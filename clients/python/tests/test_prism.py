import dataclasses
import json
import random
import struct

import prism_memory as prism
import pytest

from memoryd.prism import MemorydVectorStore

COLLECTIONS = ["a", "a/b", "c"]
METADATA = [0, 1, True, 2.5, "x", None, [1], {"k": 1}]
NOW = 1_700_000_000


def random_vector(chance):
    # Few values, so that many records tie.
    return prism.Vector.of(
        [chance.choice([-1, 0.1, 0.3]), chance.choice([1, -2]), chance.choice([0, chance.random()])]
    )


def random_record(chance):
    collection, is_embedded = chance.choice(COLLECTIONS), chance.random() < 0.8
    return prism.VectorRecord(
        id=f"r{chance.randrange(40)}",
        collection=collection,
        content=chance.choice(["", "text", "é\n"]),
        created_at=NOW - chance.randrange(10**6),
        vector=random_vector(chance) if is_embedded else None,
        embedding_model=chance.choices([collection, None, "other"], [30, 3, 1])[0],
        metadata={name: chance.choice(METADATA) for name in chance.sample(["k", "a.b"], chance.randrange(3))},
        provenance=prism.Provenance(
            *(chance.choice([None, it]) for it in ["s", "me", chance.choice([0, NOW - 99])])
        ),
    )


def plain(record):
    return dataclasses.replace(record, vector=record.vector and record.vector.to_storage())


def outcome(call, store):
    try:
        return call(store)
    except prism.MemoryError as error:
        return error.code


def recalling(chance):
    vector = random_vector(chance) if chance.random() < 0.95 else prism.Vector.of([1, 2])
    weighting = prism.Weighting(1, chance.choice([0, 0.5]), 86_400)
    settings = prism.RecallSettings(
        chance.randrange(1, 6), chance.choice([1, 3]), chance.choice([None, 0.2]), weighting
    )
    where = {
        name: chance.choice([*METADATA[:6], METADATA[2:]])
        for name in chance.sample(["k", "a.b"], chance.randrange(2))
    }
    arguments = (chance.sample(COLLECTIONS, 2), vector, settings, NOW, where, chance.choice([None, 0.0]))

    def recall(store):
        found = prism.recall(store, *arguments)
        return found.candidates, [
            (plain(it.record), pytest.approx(it.score, abs=1e-9)) for it in found.memories
        ]

    return recall


def random_call(chance):
    collection, before = chance.choice(COLLECTIONS), NOW - chance.randrange(500_000, 10**6)
    records = [random_record(chance) for _ in range(3)]
    calls = [
        lambda store: store.upsert(iter(records)),
        recalling(chance),
        lambda store: (store.count(collection), store.count(collection, embedded_only=True)),
        lambda store: [*map(plain, store.unembedded(collection, 3))],
        lambda store: store.forget(collection, [record.id for record in records]),
        lambda store: store.purge_observed_before(collection, before),
        lambda store: store.purge(collection),
    ]
    return chance.choices(calls, [30, 40, 5, 5, 5, 2, 1])[0]


def test_random_operations_get_the_answers_of_prisms_own_store(memory):
    chance, ours, theirs = random.Random(2), MemorydVectorStore(memory), prism.InMemoryVectorStore()
    codes = set()
    for _ in range(1000):
        call = random_call(chance)
        expected = outcome(call, theirs)
        assert outcome(call, ours) == expected
        codes.add(expected if isinstance(expected, str) else None)
    assert codes == {None, "dimension_mismatch", "embedding_space_mismatch"}


def test_vectors_come_back_byte_for_byte_from_an_upsert_and_from_an_import(home, memory):
    values = [0.1, -0.0, 5e-324, 1e150, struct.unpack("<d", b"\x01\x02\x03\x04\x05\x06\x07\x3f")[0]]
    origin = prism.Provenance("thread", "me", NOW - 5)
    record = prism.VectorRecord(
        "r",
        "c",
        "text",
        NOW,
        vector=prism.Vector.of(values),
        embedding_model="m",
        metadata={"k": 1},
        provenance=origin,
    )
    MemorydVectorStore(memory).upsert([record])
    (home.path / "rows.json").write_text(json.dumps([dataclasses.asdict(plain(record))]))
    home.run("import", home.path / "rows.json", "--user", "importer")
    home.run("stop")
    for client in [memory, memory.for_user("importer")]:
        (match,) = MemorydVectorStore(client).search(prism.VectorQuery(["c"], record.vector))
        assert plain(match.record) == plain(record)


def test_durability_is_that_of_the_backend(home, memory):
    assert MemorydVectorStore(memory).durability() is prism.Durability.DURABLE
    home.run("stop")
    home.run("start", "--backend", "memory")
    assert MemorydVectorStore(memory).durability() is prism.Durability.VOLATILE
