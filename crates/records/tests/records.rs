//! The stored format, and the rules that need no daemon.

use std::sync::Arc;

use memoryd_backends::MemoryBackend;
use memoryd_index::ExpiryCause;
use memoryd_protocol::{
    Code, CollectionSettings, Content, DEFAULT_COLLECTION, EventType, Id, Memory, Tier, UserId, frame,
};
use memoryd_records::{
    ACCESS_TABLE_KEY, Clock, ClockState, Config, DAY_MS, GuardedClock, KEYRING_KEY, LoggedEvent, META_KEY,
    Parts, Policy, Preferences, Record, RecordKind, Store, UserEvents, default_settings, lifetime, numbered,
    parse_key, pending_work_key,
};
use memoryd_seal::{Compression, Keyring, MasterKey, MasterKeys};
use memoryd_store::{Backend, Batch, Bytes, Outcome};

fn open(backend: Box<dyn Backend>, keys: &MasterKeys) -> memoryd_protocol::Result<Store> {
    Store::open(backend, Tier::ALL.into(), keys, Compression::default()).map(|(store, _)| store)
}

fn new_store(keys: &MasterKeys) -> Store {
    open(Box::new(MemoryBackend::default()), keys).unwrap()
}

fn store_with<const N: usize>(names: [&str; N]) -> (Store, [UserId; N]) {
    let store = new_store(&MasterKey::generate().into());
    (store, names.map(|name| name.parse().unwrap()))
}

fn commit(store: &Store, records: Vec<(Bytes, Option<Bytes>)>) {
    let batch = Batch { id: rand::random(), records, ..Batch::default() };
    assert_eq!(store.backend.commit(store.head(), &batch).unwrap(), Outcome::Committed);
    store.set_head(store.head().after(&batch));
}

fn memory(content: Content) -> Memory {
    Memory {
        id: numbered(1),
        tier: Tier::User,
        collection: DEFAULT_COLLECTION.into(),
        key: None,
        session: None,
        kind: Tier::User.default_kind(),
        agent: None,
        observed_at: 0,
        created_at: 0,
        updated_at: 0,
        edited_at: None,
        version: 1,
        novelty: None,
        superseded: None,
        links: None,
        content,
    }
}

fn field_names(encoded: &[u8]) -> Vec<String> {
    let fields: serde_json::Map<String, serde_json::Value> = rmp_serde::from_slice(encoded).unwrap();
    fields.into_iter().map(|(name, _)| name).collect()
}

#[test]
fn backend_keys_keep_their_stored_layout() {
    let user = [7; 16];
    let name = Id::from_bytes([9; 16]);
    for (kind, byte) in RecordKind::ALL.into_iter().zip(*b"mlvrpaif") {
        let key = kind.key(&user, name);
        assert_eq!(key.to_vec(), [&b"d"[..], &user, &[byte], &[9; 16]].concat());
        assert_eq!(parse_key(&key), Some((&user, kind, name)));
    }
    assert_eq!(pending_work_key(&user).to_vec(), [&b"u"[..], &user].concat());
    assert_eq!([KEYRING_KEY, META_KEY, ACCESS_TABLE_KEY], [b"k", b"s", b"a"]);
    assert_eq!(parse_key(&pending_work_key(&user)), None);
}

#[test]
fn a_record_keeps_its_stored_field_names() {
    let record = Record::new(memory(Content::default()), 5, 6, None);
    let without_digest = Record { content_digest: None, ..record };
    assert_eq!(
        field_names(&frame::to_bytes(&without_digest)),
        ["memory", "stamp", "written_at", "bytes", "has_large_value", "dimensions"]
    );
}

#[test]
fn a_sealed_record_opens_only_for_its_own_user_kind_and_name() {
    let (store, [alice, bob]) = store_with(["alice", "bob"]);
    let alice = store.user_records(&alice);
    let bob = store.user_records(&bob);
    let sealed = alice.seal(RecordKind::Fields, numbered(1), b"secret");

    assert_eq!(alice.unseal(RecordKind::Fields, numbered(1), &sealed).unwrap(), b"secret");
    for moved in [
        alice.unseal(RecordKind::Fields, numbered(2), &sealed),
        alice.unseal(RecordKind::LargeValue, numbered(1), &sealed),
        bob.unseal(RecordKind::Fields, numbered(1), &sealed),
    ] {
        assert_eq!(moved.unwrap_err().code, Code::Corrupt);
    }
}

#[test]
fn a_record_under_a_key_that_was_added_later_still_opens() {
    let (store, [alice]) = store_with(["alice"]);
    let earlier = store.user_records(&alice);
    let mut keyring = Keyring::clone(&store.keyring());
    keyring.add_data_key(&earlier.prefix, 10);
    store.keys.set_keyring(Arc::new(keyring));

    let sealed = store.user_records(&alice).seal(RecordKind::Fields, numbered(1), b"new");
    assert_eq!(earlier.unseal(RecordKind::Fields, numbered(1), &sealed).unwrap(), b"new");
}

#[test]
fn a_missing_large_value_is_damage_only_for_a_read_that_needs_it() {
    let (store, [alice]) = store_with(["alice"]);
    let records = store.user_records(&alice);
    let record = Record { has_large_value: true, ..Record::new(memory(Content::default()), 1, 0, None) };
    let id = record.memory.id;
    let sealed = records.seal(RecordKind::Fields, id, &frame::to_bytes(&record));
    commit(&store, vec![(records.key(RecordKind::Fields, id), Some(sealed))]);

    assert_eq!(records.record(id, Parts::default()).unwrap(), Some(record));
    assert_eq!(records.record(id, Parts::ALL).unwrap_err().code, Code::Corrupt);
}

#[test]
fn events_cannot_be_opened_once_their_users_keys_are_destroyed() {
    let (store, [alice]) = store_with(["alice"]);
    let records = store.user_records(&alice);
    let events = vec![LoggedEvent::without_memory(EventType::SessionEnd, Some("chat".into()))];
    let entry = UserEvents { user: "alice".into(), events }.seal(&records).unwrap();
    let with_keys = store.keyring();
    let mut erased = Keyring::clone(&with_keys);
    erased.replace_seed([records.prefix], 1);
    erased.destroy_all_keys(&records.prefix);

    let opened = UserEvents::open([&erased, &with_keys], &entry).unwrap().unwrap();
    assert_eq!(opened.events[0].session.as_deref(), Some("chat"));
    assert!(UserEvents::open([&erased, &erased], &entry).unwrap().is_none());
}

#[test]
fn opening_a_store_finishes_an_interrupted_key_rotation() {
    let old = MasterKeys::from(MasterKey::generate());
    let new = MasterKeys::from(MasterKey::generate());
    let store = new_store(&old);
    let id = store.id;

    let store = open(store.backend, &new.clone().before(&old)).unwrap();
    let store = open(store.backend, &new).unwrap();
    assert_eq!(store.id, id);
    assert_eq!(open(store.backend, &old).err().unwrap().code, Code::Corrupt);
}

#[test]
fn a_hold_keeps_the_change_log_from_being_trimmed() {
    let (store, _) = store_with(["alice"]);
    let held_at = store.head().revision;
    let hold = store.hold_log();
    commit(&store, Vec::new());

    store.trim_log(store.head().revision).unwrap();
    assert_eq!(store.backend.changes(held_at, 10).unwrap().map(|commits| commits.len()), Some(1));
    drop(hold);
    store.trim_log(store.head().revision).unwrap();
    assert_eq!(store.backend.changes(held_at, 10).unwrap(), None);
}

#[test]
fn a_ttl_overrides_retention_and_a_pin_overrides_everything_but_a_ttl() {
    let mut retention = Config::default().retention;
    retention.set(Tier::User, Some(100));
    let collection = CollectionSettings {
        max_age_ms: Some(500),
        ..default_settings(Tier::User, &DEFAULT_COLLECTION.into())
    };
    let preferences = Preferences { collections: vec![collection], ..Preferences::default() };
    let policy = Policy::new(preferences, retention).unwrap();

    for (expires_at, pinned, expected) in [
        (None, None, Some((1100, ExpiryCause::Retention))),
        (Some(1300), None, Some((1300, ExpiryCause::Ttl))),
        (Some(9000), None, Some((1500, ExpiryCause::MaxAge))),
        (Some(9000), Some(true), Some((9000, ExpiryCause::Ttl))),
        (None, Some(true), None),
    ] {
        let memory = memory(Content { expires_at, pinned, ..Content::default() });
        assert_eq!(lifetime::deadline(&memory, 1000, &policy), expected);
    }
}

#[test]
fn a_clock_jump_suspends_retention_for_a_week() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let clock = GuardedClock::new(Clock::File(file.path().into()), ClockState::default());
    for (day, is_held) in [(1, false), (30, false), (100, true), (106, true), (107, false), (2, true)] {
        std::fs::write(file.path(), (day * DAY_MS).to_string()).unwrap();
        assert_eq!(clock.is_retention_held(), is_held, "on day {day}");
    }
}

#[test]
fn only_a_jump_ahead_suspends_ttls() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let clock = GuardedClock::new(Clock::File(file.path().into()), ClockState::default());
    for (day, is_held) in
        [(1, false), (30, false), (100, true), (106, true), (107, false), (400, true), (108, false)]
    {
        std::fs::write(file.path(), (day * DAY_MS).to_string()).unwrap();
        assert_eq!(clock.are_ttls_held(), is_held, "on day {day}");
    }
}

#[test]
fn a_user_is_found_by_any_one_of_their_records() {
    let (store, _) = store_with([]);
    let users = [[0; 16], [7; 16], [255; 16]];
    let mut keys = vec![pending_work_key(&users[1])];
    keys.extend(RecordKind::ALL.map(|kind| kind.key(&users[0], numbered(1))));
    keys.push(RecordKind::Vectors.key(&users[2], Id::from_bytes([255; 16])));
    commit(&store, keys.into_iter().map(|key| (key, Some(Bytes::from("damaged")))).collect());
    assert_eq!(Vec::from_iter(store.user_prefixes().unwrap()), users);
}
