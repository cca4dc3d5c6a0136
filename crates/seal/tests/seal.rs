use std::os::unix::fs::PermissionsExt;

use memoryd_seal::{Compression, Error, Keyring, MasterKey, MasterKeys};

#[test]
fn a_record_opens_only_for_its_owner_under_its_own_key() {
    let keyring = Keyring::generate();
    let [a, b] = ["a", "b"].map(|user| keyring.user(&keyring.prefix(user)));
    let sealed = a.seal(b"here", b"secret", Compression::default()).into_bytes();
    assert_eq!(a.open(b"here", &sealed).unwrap(), b"secret");
    assert!(a.open(b"there", &sealed).is_err());
    assert!(b.open(b"here", &sealed).is_err());
    assert_ne!(a.seal(b"here", b"secret", Compression::default()).into_bytes(), sealed);
    assert_ne!(a.hash(b"name"), b.hash(b"name"));
}

#[test]
fn any_flipped_bit_or_truncation_is_noticed() {
    let keyring = Keyring::generate();
    let sealed = keyring.store().seal(b"key", b"secret", Compression::default()).into_bytes();
    for position in 0..sealed.len() {
        let mut flipped = sealed.clone();
        flipped[position] ^= 1;
        assert!(keyring.store().open(b"key", &flipped).is_err());
        assert!(keyring.store().open(b"key", &sealed[..position]).is_err());
    }
}

#[test]
fn compression_starts_at_one_kibibyte() {
    let keyring = Keyring::generate();
    for (size, shrinks) in [(1023, false), (1024, true)] {
        let plain = vec![b'a'; size];
        let sealed = keyring.store().seal(b"key", &plain, Compression::default()).into_bytes();
        assert_eq!(sealed.len() < size, shrinks);
        assert_eq!(keyring.store().open(b"key", &sealed).unwrap(), plain);
    }
}

#[test]
fn an_exhausted_key_is_rotated_and_still_opens_its_records() {
    let old = Keyring::generate();
    let user = old.prefix("a");
    assert!(old.with_keys_for(&[(user, old.user(&user))], (1 << 30) - 1).is_none());
    let new = old.with_keys_for(&[(user, old.user(&user))], 1 << 30).unwrap();
    let [old, new] = [&old, &new].map(|keyring| keyring.user(&user));
    assert!(new.open(b"key", &old.seal(b"key", b"early", Compression::default()).into_bytes()).is_ok());
    assert!(old.open(b"key", &new.seal(b"key", b"late", Compression::default()).into_bytes()).is_err());
    assert_eq!(old.hash(b"name"), new.hash(b"name"));
}

#[test]
fn a_derived_key_is_destroyed_with_its_seed_and_other_users_keep_theirs() {
    let mut keyring = Keyring::generate();
    let users @ [erased, other] = ["erased", "other"].map(|user| keyring.prefix(user));
    assert!(keyring.with_keys_for(&users.map(|user| (user, keyring.user(&user))), 0).is_none());
    let sealed =
        users.map(|user| keyring.user(&user).seal(b"key", b"text", Compression::default()).into_bytes());

    keyring.add_data_key(&erased, 5);
    assert!(keyring.is_derived(&erased));
    keyring.replace_seed(users, 5);
    assert!(!keyring.is_derived(&erased));
    assert!(!keyring.destroy_keys_before(&erased, 6));
    assert!(keyring.user(&erased).open(b"key", &sealed[0]).is_ok());
    assert!(keyring.destroy_keys_before(&erased, 5));
    assert!(keyring.user(&erased).open(b"key", &sealed[0]).is_err());
    keyring.destroy_all_keys(&erased);
    assert!(keyring.user(&erased).open(b"key", &sealed[0]).is_err());
    assert_eq!(keyring.user(&other).open(b"key", &sealed[1]).unwrap(), b"text");
}

#[test]
fn a_keyring_names_the_master_key_that_it_needs() {
    let (master, keyring) = (MasterKey::generate(), Keyring::generate());
    let wrapped = keyring.wrap(&master).into_bytes();
    let user = keyring.prefix("a");
    assert_eq!(
        Keyring::unwrap(&wrapped, &master).unwrap().user(&user).hash(b""),
        keyring.user(&user).hash(b"")
    );
    let wrong = Keyring::unwrap(&wrapped, &MasterKey::generate());
    assert!(matches!(wrong, Err(Error::WrongKey { needed }) if needed == master.id()));
}

#[test]
fn a_key_file_is_private_never_overwritten_and_survives_an_editor() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("key");
    let key = MasterKey::generate();
    MasterKeys::from(key.clone()).create(&path).unwrap();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(MasterKeys::from(MasterKey::generate()).create(&path).is_err());

    let text = std::fs::read_to_string(&path).unwrap();
    let line = text.lines().last().unwrap();
    for saved in [
        text.replace('\n', "\r\n\r\n"),
        text.replace('\n', "\r"),
        format!("\u{feff}{line}"),
        format!(" {} ", line.to_uppercase()),
    ] {
        std::fs::write(&path, saved).unwrap();
        assert_eq!(MasterKeys::read(&path).unwrap().current().id(), key.id());
    }
}
