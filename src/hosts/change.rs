//! Plans the change of one settings file, and makes it.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::Path;

use anyhow::{Result, ensure};
use memoryd_hosts::settings::{Edit, Existing, Program, SettingsFile};

use super::file::read;
use super::receipts::{Receipt, Receipts};
use crate::files::create_parent;

#[derive(Clone, Copy)]
pub enum Goal<'a> {
    Add(&'a Program),
    Remove,
}

pub struct Change<'a> {
    path: &'a Path,
    goal: Goal<'a>,
    receipt: Receipt,
    edit: Edit,
}

/// Replaces a file atomically. It keeps its owner and its mode, and a link to it stays a link.
fn overwrite(path: &Path, text: &str) -> Result<()> {
    let path = if path.is_symlink() { path.canonicalize()? } else { path.to_owned() };
    let mut new = tempfile::NamedTempFile::new_in(create_parent(&path)?)?;
    new.write_all(text.as_bytes())?;
    if let Ok(old) = path.metadata() {
        new.as_file().set_permissions(old.permissions())?;
        // Only root may do this, and only root needs to.
        chown(new.path(), Some(old.uid()), Some(old.gid())).ok();
    }
    new.as_file().sync_all()?;
    Ok(new.persist(path).map(drop)?)
}

impl<'a> Change<'a> {
    pub fn plan(file: &'a SettingsFile, goal: Goal<'a>, receipts: &Receipts) -> Result<Self> {
        let (path, text) = (&*file.path, read(&file.path)?);
        let receipt = match (receipts.of(path), goal) {
            (Some(receipt), _) => receipt.clone(),
            (None, Goal::Add(_)) => Receipt {
                existing: file.existing(text.as_deref())?,
                folders: path.ancestors().skip(1).take_while(|it| !it.exists()).map(Into::into).collect(),
            },
            // The file may have been copied from a machine on which `setup` ran.
            (None, Goal::Remove) => {
                Receipt { existing: Existing::from([String::new()]), folders: Vec::new() }
            }
        };
        let text = text.unwrap_or_default();
        let edit = match goal {
            Goal::Add(program) => file.add(&text, program, &receipt.existing)?,
            Goal::Remove => file.remove(&text, &receipt.existing)?,
        };
        let is_read_only = path.metadata().is_ok_and(|found| found.permissions().readonly());
        ensure!(
            edit.changes.is_empty() || !is_read_only,
            "it is read-only, and needs this: {}",
            edit.changes.join("; ")
        );
        Ok(Self { path, goal, receipt, edit })
    }

    /// Returns a line for the user about each part of the change.
    pub fn lines(&self) -> &[String] {
        &self.edit.changes
    }

    pub fn make(self, receipts: &mut Receipts) -> Result<()> {
        let Self { path, goal, receipt, edit } = self;
        if edit.changes.is_empty() {
            return Ok(());
        }
        if let Goal::Add(_) = goal {
            receipts.set(path, Some(receipt))?;
            return overwrite(path, &edit.text);
        }
        if !receipt.existing.contains("") && ["", "{}"].contains(&edit.text.trim()) {
            fs::remove_file(path)?;
        } else {
            overwrite(path, &edit.text)?;
        }
        // A folder in which anything is left stays.
        receipt.folders.iter().try_for_each(fs::remove_dir).ok();
        receipts.set(path, None)
    }
}
