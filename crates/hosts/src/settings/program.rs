//! The command line with which a host runs memoryd.

use std::path::Path;

use anyhow::Result;

/// The words before the subcommand: the binary's path, after `env` and its variables if there are any.
pub struct Program(pub Vec<String>);

impl Program {
    pub fn words(&self, arguments: &[&str]) -> Vec<String> {
        self.0.iter().cloned().chain(arguments.iter().map(|word| (*word).into())).collect()
    }

    /// Returns the command as a line for a shell.
    pub fn line(&self, arguments: &[&str]) -> Result<String> {
        Ok(shlex::try_join(self.words(arguments).iter().map(String::as_str))?)
    }

    /// Returns the binary in a command that runs memoryd's `subcommand`, however it was written.
    pub fn binary_in<'a>(words: &'a [String], subcommand: &str) -> Option<&'a Path> {
        let is_memoryd = |word: &String| {
            !word.contains('=')
                && Path::new(word)
                    .file_name()
                    .is_some_and(|name| name.as_encoded_bytes().starts_with(b"memoryd"))
        };
        let position = words.iter().position(is_memoryd)?;
        words[position..].iter().any(|word| word == subcommand).then(|| Path::new(&words[position]))
    }
}
