use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

#[test]
fn every_target_accepts_its_seeds_and_survives_their_mutations() {
    let mut random = StdRng::seed_from_u64(5);
    for (name, target, seeds) in memoryd_fuzz::seeds::all() {
        assert!(seeds.iter().all(|seed| target(seed)), "{name}");
        let mut mutate = |seed: &Vec<u8>| {
            let (mut input, at) = (seed.clone(), random.random_range(0..seed.len()));
            match random.random_range(0..4) {
                0 => input[at] ^= 1 << random.random_range(0..8),
                1 => input[at] = random.random(),
                2 => input.truncate(at),
                _ => drop(input.splice(at..at, seed[random.random_range(0..seed.len())..].iter().copied())),
            }
            input
        };
        let taken = seeds.iter().cycle().take(10_000).filter(|seed| target(&mutate(seed))).count();
        assert!((100..9000).contains(&taken), "{name} took {taken}");
    }
}
