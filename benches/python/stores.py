"""Loads WordNet into each contender and searches it. Every search also fetches its hits' texts.

Memory number `n` is in bucket `n % 100`, and a filter keeps the first `percent` buckets.
"""

import json
import re
from pathlib import Path

import apsw
import faiss
import numpy as np
import sqlite_vec
import tantivy

from daemon import Client, wire_vector
from encoder import MODEL
from servers import Postgres, Redis
from timing import Search
from wordnet import MEMORIES, WordNet


def load_memoryd(client: Client, data: WordNet, count: int = MEMORIES) -> None:
    client.put_all(
        {
            "key": str(n),
            "text": text,
            "meta": {"bucket": n % 100},
            "vector": wire_vector(vector),
            "model": MODEL,
        }
        for n, (text, vector) in enumerate(zip(data.texts[:count], data.vectors[:count], strict=True))
    )


def memoryd_by_vector(client: Client, data: WordNet, percent: int) -> Search:
    where = {"meta.bucket": {"$lt": percent}} if percent < 100 else {}
    return lambda n: client.keys(vector=wire_vector(data.query_vectors[n]), model=MODEL, where=where)


def load_redis(redis: Redis, data: WordNet) -> None:
    def add(n: int) -> tuple[object, ...]:
        attributes = json.dumps({"bucket": n % 100, "text": data.texts[n]})
        return ("VADD", "memories", "FP32", data.vectors[n].tobytes(), n, "NOQUANT", "SETATTR", attributes)

    for start in range(0, len(data.texts), 1000):
        redis.call_all([add(n) for n in range(start, start + 1000)])


def redis_by_vector(redis: Redis, data: WordNet, percent: int, effort: int) -> Search:
    where = ("FILTER", f".bucket < {percent}", "FILTER-EF", effort * 100 // percent) if percent < 100 else ()
    options = ("COUNT", 10, "EF", effort, "WITHATTRIBS", "NOTHREAD", *where)

    def search(n: int) -> list[int]:
        hits = redis.call("VSIM", "memories", "FP32", data.query_vectors[n].tobytes(), *options)
        return [int(name) for name in hits[::2]]

    return search


def load_postgres(database: Postgres, data: WordNet) -> None:
    database.execute("CREATE TABLE memories (id int, bucket int, text text, embedding vector(384))")
    with database.cursor().copy("COPY memories FROM STDIN (FORMAT BINARY)") as copy:
        copy.set_types(["int4", "int4", "text", "vector"])
        for n, text in enumerate(data.texts):
            copy.write_row([n, n % 100, text, data.vectors[n]])
    database.execute("CREATE INDEX ON memories USING hnsw (embedding vector_ip_ops)")
    database.execute("CREATE INDEX ON memories (bucket)")
    database.execute("ANALYZE memories")


def postgres_by_vector(database: Postgres, data: WordNet, percent: int, effort: int) -> Search:
    database.execute(f"SET hnsw.ef_search = {effort}")
    where = f"WHERE bucket < {percent}" if percent < 100 else ""
    # Adding 0 disables the graph index, because comparing every vector is faster in a small selection.
    order = "(embedding <#> %b) + 0" if percent == 1 else "embedding <#> %b"
    sql = f"SELECT id, text FROM memories {where} ORDER BY {order} LIMIT 10"
    return lambda n: [row[0] for row in database.execute(sql, [data.query_vectors[n]], prepare=True)]


def load_sqlite(folder: Path, data: WordNet) -> apsw.Connection:
    database = apsw.Connection(str(folder / "peer.sqlite"))
    database.enable_load_extension(True)
    database.load_extension(sqlite_vec.loadable_path())
    database.execute("""
        PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA mmap_size = 1000000000;
        CREATE VIRTUAL TABLE vectors USING vec0(embedding float[384], bucket integer, +text text);
        CREATE VIRTUAL TABLE words USING fts5(text, tokenize = porter);
    """).fetchall()
    with database:
        rows = [(n, data.vectors[n].tobytes(), n % 100, text) for n, text in enumerate(data.texts)]
        database.executemany("INSERT INTO vectors (rowid, embedding, bucket, text) VALUES (?, ?, ?, ?)", rows)
        database.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", enumerate(data.texts))
        database.execute("INSERT INTO words (words) VALUES ('optimize')")
    return database


def sqlite_by_vector(database: apsw.Connection, data: WordNet, percent: int) -> Search:
    where = f"AND bucket < {percent}" if percent < 100 else ""
    sql = f"SELECT rowid, text FROM vectors WHERE embedding MATCH ? AND k = 10 {where}"
    return lambda n: [row[0] for row in database.execute(sql, [data.query_vectors[n].tobytes()])]


def words_of(query: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", query.lower())


def sqlite_by_words(database: apsw.Connection, data: WordNet) -> Search:
    sql = "SELECT rowid, text FROM words WHERE words MATCH ? ORDER BY rank LIMIT 10"
    return lambda n: [row[0] for row in database.execute(sql, [" OR ".join(words_of(data.queries[n]))])]


def tantivy_by_words(data: WordNet) -> Search:
    """The index is in RAM and has one segment. It uses stemming and drops stop words."""
    schema = tantivy.SchemaBuilder().add_integer_field("n", stored=True)
    schema.add_text_field("text", stored=True, tokenizer_name="english", index_option="freq")
    index = tantivy.Index(schema.build())
    analyzer = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple()).filter(tantivy.Filter.lowercase())
    analyzer = analyzer.filter(tantivy.Filter.stopword("english")).filter(tantivy.Filter.stemmer("english"))
    index.register_tokenizer("english", analyzer.build())
    writer = index.writer(500_000_000, 1)
    for n, text in enumerate(data.texts):
        writer.add_document(tantivy.Document(n=n, text=text))
    writer.commit()
    index.reload()
    searcher = index.searcher()

    def search(n: int) -> list[int]:
        query = index.parse_query(" ".join(words_of(data.queries[n])), ["text"])
        return [searcher.doc(address)["n"][0] for _, address in searcher.search(query, 10, count=False).hits]

    return search


def positions_within(data: WordNet, percent: int) -> np.ndarray:
    return np.flatnonzero(np.arange(len(data.texts)) % 100 < percent)


def numpy_by_vector(data: WordNet, percent: int) -> Search:
    """The selected vectors are copied out before the timing starts, here and for FAISS."""
    positions = positions_within(data, percent)
    vectors = data.vectors[positions]
    return lambda n: positions[np.argpartition(vectors @ data.query_vectors[n], -10)[-10:]].tolist()


def faiss_by_vector(data: WordNet, percent: int) -> Search:
    positions, index = positions_within(data, percent), faiss.IndexFlatIP(data.vectors.shape[1])
    index.add(data.vectors[positions])
    return lambda n: positions[index.search(data.query_vectors[n : n + 1], 10)[1][0]].tolist()
