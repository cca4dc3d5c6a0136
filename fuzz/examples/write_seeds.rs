//! Writes each target's seeds into a subfolder of the given folder, named after the target.

fn main() -> anyhow::Result<()> {
    let corpus = std::path::PathBuf::from(std::env::args_os().nth(1).unwrap_or_default());
    for (name, _, seeds) in memoryd_fuzz::seeds::all() {
        std::fs::create_dir_all(corpus.join(name))?;
        for (number, seed) in seeds.iter().enumerate() {
            std::fs::write(corpus.join(name).join(format!("seed-{number}")), seed)?;
        }
    }
    Ok(())
}
