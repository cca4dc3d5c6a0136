//! Compares the daemon with a simple model, over random writes, reads, evictions, clock jumps and restarts.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::*;

const SESSION_RETENTION: i64 = 7 * DAY;

#[derive(Clone, Debug, PartialEq)]
struct Place {
    user: usize,
    tier: &'static str,
    session: Option<&'static str>,
    collection: &'static str,
}

impl Place {
    fn json(&self) -> Value {
        json!({"tier": self.tier, "session": self.session, "collection": self.collection})
    }
}

#[derive(Clone, Debug)]
struct Memory {
    id: Value,
    place: Place,
    key: String,
    word: &'static str,
    version: u64,
    importance: u8,
    pinned: bool,
    expires_at: Option<i64>,
    written_at: i64,
    is_superseded: bool,
    links: Vec<Value>,
}

/// The memories are in order of creation, which is their time order too.
#[derive(Clone)]
struct Model {
    memories: Vec<Memory>,
    now: i64,
}

impl Model {
    fn remove(&mut self, goes: impl Fn(&Memory) -> bool) -> usize {
        let gone: Vec<Value> =
            self.memories.extract_if(.., |memory| goes(memory)).map(|memory| memory.id).collect();
        self.memories.iter_mut().for_each(|memory| memory.links.retain(|to| !gone.contains(to)));
        gone.len()
    }

    fn expire(&mut self) {
        let now = self.now;
        self.remove(|memory| {
            let retention = [("working", HOUR), ("session", SESSION_RETENTION)]
                .into_iter()
                .find(|(tier, _)| *tier == memory.place.tier);
            let by_retention =
                retention.filter(|_| !memory.pinned).map(|(_, lasts)| memory.written_at + lasts);
            memory.expires_at.or(by_retention).is_some_and(|deadline| deadline <= now)
        });
    }

    /// Returns false if the collection has no room.
    fn evict_for(&mut self, place: &Place, key: &str) -> bool {
        let members = || self.memories.iter().filter(|memory| memory.place == *place);
        if place.collection == "free" || members().count() <= 3 {
            return true;
        }
        let rank = |memory: &&Memory| if place.collection == "oldest" { 0 } else { memory.importance };
        let victim = members()
            .filter(|memory| !memory.pinned && memory.key != key)
            .min_by_key(rank)
            .map(|memory| memory.id.clone());
        victim.is_some_and(|victim| self.remove(|memory| memory.id == victim) == 1)
    }
}

struct Run {
    home: Home,
    wires: [Wire; 2],
    model: Model,
    random: StdRng,
}

const WORDS: [&str; 4] = ["amber", "birch", "cedar", "delta"];

impl Run {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).unwrap()
    }

    fn place(&mut self) -> Place {
        let (user, tier) = (self.pick(&[0, 0, 0, 1]), self.pick(&["working", "session", "user"]));
        let session = Some(self.pick(&["s", "t"])).filter(|_| tier != "user");
        Place { user, tier, session, collection: self.pick(&["free", "oldest", "least_important"]) }
    }

    fn some_memory(&mut self, user: usize) -> Option<usize> {
        let own: Vec<usize> =
            (0..self.model.memories.len()).filter(|&at| self.model.memories[at].place.user == user).collect();
        own.choose(&mut self.random).copied()
    }

    fn put(&mut self, place: Place) {
        let (key, word, importance) =
            (self.random.random_range(0..6).to_string(), self.pick(&WORDS), self.pick(&[0, 1]));
        let (pinned, ttl) =
            (self.random.random_bool(0.3), self.pick(&[None, None, Some(HOUR), Some(20 * DAY)]));
        let outdated = self.some_memory(place.user).filter(|_| self.random.random_bool(0.1));
        let supersedes = outdated.map(|at| [self.model.memories[at].id.clone()]);
        let fields = json!({"key": key, "text": word, "importance": importance, "pinned": pinned, "ttl_ms": ttl, "supersedes": supersedes});
        let reply = self.wires[place.user].call("put", with(&place.json(), fields));

        let (mut next, now) = (self.model.clone(), self.model.now);
        let at = next.memories.iter().position(|memory| memory.place == place && memory.key == key);
        let (id, version, mut links) = match at.map(|at| next.memories[at].clone()) {
            Some(old) => (old.id, old.version + 1, old.links),
            None => (reply["ok"]["id"].clone(), 1, Vec::new()),
        };
        if let Some(outdated) =
            outdated.filter(|&outdated| Some(outdated) != at).map(|at| &mut next.memories[at])
        {
            outdated.is_superseded = true;
            links.extend(Some(outdated.id.clone()).filter(|to| !links.contains(to)));
        }
        let (expires_at, written_at) = (ttl.map(|ttl| now + ttl), now);
        let memory = Memory {
            id,
            place: place.clone(),
            key: key.clone(),
            word,
            version,
            importance,
            pinned,
            expires_at,
            written_at,
            is_superseded: false,
            links,
        };
        match at {
            Some(at) => next.memories[at] = memory,
            None => next.memories.push(memory),
        }
        if next.evict_for(&place, &key) {
            assert_eq!(reply["ok"]["version"], version, "{reply}");
            self.model = next;
        } else {
            assert_eq!(reply["error"]["code"], "quota_exceeded");
        }
    }

    fn step(&mut self) {
        let place = self.place();
        let (user, word, chosen) = (place.user, self.pick(&WORDS), self.some_memory(place.user));
        let (wire, model) = (&mut self.wires[user], &mut self.model);
        match (self.random.random_range(0..100), chosen) {
            (0..8, Some(at)) => {
                let memory = &mut model.memories[at];
                wire.ok(
                    "update",
                    json!({"id": memory.id, "set": {"text": word}, "if_version": memory.version}),
                );
                (memory.word, memory.version, memory.written_at) = (word, memory.version + 1, model.now);
            }
            (8..13, Some(at)) => {
                let id = model.memories[at].id.clone();
                assert_eq!(
                    wire.ok("delete", json!({"id": id}))["deleted"],
                    model.remove(|memory| memory.id == id)
                );
            }
            (13, _) => {
                let deleted = model.remove(|memory| memory.place.user == user && memory.word == word);
                assert_eq!(wire.ok("forget", json!({"where": {"text": word}}))["deleted"], deleted);
            }
            (14, _) => {
                let cleared = model.remove(|Memory { place, .. }| {
                    (place.user, place.tier, place.session) == (user, "working", Some("s"))
                });
                assert_eq!(wire.ok("session.end", json!({"session": "s"}))["cleared"], cleared);
            }
            (15..20, _) => {
                self.model.now += self.pick(&[1, HOUR / 2, HOUR / 2, 3 * DAY, 40 * DAY]);
                self.home.set_clock(self.model.now);
                self.model.expire();
            }
            (20..22, _) => _ = wire.ok("maintain", json!({})),
            (22, _) => self.wires = [self.home.crash_and_restart(), self.home.connect("other")],
            _ => self.put(place),
        }
        self.compare(user, word);
    }

    fn compare(&mut self, user: usize, word: &str) {
        let (wire, own) =
            (&mut self.wires[user], self.model.memories.iter().filter(|memory| memory.place.user == user));
        let listed = wire.ok("list", json!({"limit": 1000}))["memories"].as_array().unwrap().clone();
        let targets = |memory: &Value| memory.get("links").map(|links| each(links, "to")).unwrap_or_default();
        let actual = listed
            .iter()
            .map(|memory| json!([memory["id"], memory["text"], memory["version"], targets(memory)]));
        let expected =
            own.clone().map(|memory| json!([memory.id, memory.word, memory.version, memory.links]));
        assert_eq!(actual.collect::<Vec<_>>(), expected.collect::<Vec<_>>());

        let matching =
            own.filter(|memory| memory.word == word && !memory.is_superseded).map(|memory| memory.id.clone());
        let hits = wire.ok("recall", json!({"query": word, "limit": 1000}))["hits"].clone();
        let hits = hits.as_array().unwrap().iter().map(|hit| &hit["memory"]);
        // A turn may match because of the words of its neighbours.
        let (mut own, lifted): (Vec<_>, Vec<_>) = hits.partition(|memory| memory["text"] == word);
        own.sort_by_key(|memory| memory["id"].as_str());
        assert_eq!(each(&json!(own), "id"), matching.collect::<Vec<_>>());
        assert!(
            lifted
                .iter()
                .all(|it| it["tier"] == "session" && listed.contains(it) && it["superseded"] != true)
        );
    }
}

#[test]
fn the_daemon_agrees_with_a_plain_model() {
    run_with(0..1);
}

#[test]
fn it_agrees_on_more_seeds() {
    run_with(1..4);
}

fn run_with(seeds: std::ops::Range<u64>) {
    for seed in seeds {
        println!("seed {seed}");
        let mut home = Home::offline().with_clock();
        home.write("config.toml", "[retention]\nsession = \"7d\"");
        let mut wires = [home.serve(), home.connect("other")];
        for (wire, tier, evict) in (0..12)
            .map(|n| (n % 2, ["working", "session", "user"][n % 3], ["oldest", "least_important"][n / 6]))
        {
            wires[wire].ok(
                "collection.configure",
                json!({"tier": tier, "collection": evict, "max_items": 3, "evict": evict}),
            );
        }
        let mut run = Run {
            home,
            wires,
            model: Model { memories: Vec::new(), now: START },
            random: StdRng::seed_from_u64(seed),
        };
        (0..1200).for_each(|_| run.step());
        assert_eq!(run.wires[0].ok("verify", json!({}))["damage"], json!([]));
    }
}
