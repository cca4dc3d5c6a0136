use memoryd_backends::Choice;

fn fixture(choice: Choice) -> impl Fn() -> Box<dyn memoryd_store::Backend> {
    let folder = tempfile::tempdir().unwrap();
    move || choice.open(folder.path()).unwrap()
}

mod memory {
    memoryd_store::conformance_tests!(super::fixture(super::Choice::Memory));
}

mod sled {
    memoryd_store::conformance_tests!(super::fixture(super::Choice::Sled));
}
