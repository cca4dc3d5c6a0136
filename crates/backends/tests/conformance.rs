use memoryd_backends::BackendSpec;

fn fixture(backend: &str) -> impl Fn() -> Box<dyn memoryd_store::Backend> + use<> {
    let folder = tempfile::tempdir().unwrap();
    let store = hex::encode(folder.path().file_name().unwrap().as_encoded_bytes());
    let between = if backend.contains('?') { '&' } else { '?' };
    let own =
        if backend.contains("://") { format!("{backend}{between}store=t{store}") } else { backend.into() };
    let choice: BackendSpec = own.parse().unwrap();
    move || choice.open(folder.path()).unwrap()
}

mod memory {
    memoryd_store::conformance_tests!(super::fixture("memory"));
}

mod sled {
    memoryd_store::conformance_tests!(super::fixture("sled"));
}

mod chosen {
    fn fixture() -> impl Fn() -> Box<dyn memoryd_store::Backend> {
        super::fixture(&std::env::var("MEMORYD_TEST_BACKEND").unwrap())
    }

    memoryd_store::conformance_tests!(fixture(), #[ignore = "scripts/test-backend chooses the backend"]);
}

mod file {
    memoryd_store::conformance_tests!(super::fixture("file"));
}
