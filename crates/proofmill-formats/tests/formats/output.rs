use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use proofmill_formats::ErrorKind::{Io, Usage};
use proofmill_formats::Result;
use proofmill_formats::output::{Output, Outputs};

use crate::support::assert_fails;

/// A folder that begins with one file, `old`, which holds "before".
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::write(folder.path("old"), "before").unwrap();
        folder
    }

    /// An absolute `name` is kept as it is.
    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn prepare(&self, outputs: &[&str], inputs: &[&str]) -> Result<Outputs> {
        let paths = |names: &[&str]| names.iter().map(|name| self.path(name)).collect::<Vec<_>>();
        let (outputs, inputs) = (paths(outputs), paths(inputs));
        let outputs = Vec::from_iter(outputs.iter().map(|path| Output::plain(path)));
        Outputs::prepare(&outputs, &Vec::from_iter(inputs.iter().map(PathBuf::as_path)), false)
    }

    /// Each entry as `name=contents`.
    fn listing(&self) -> Vec<String> {
        let describe = |entry: fs::DirEntry| {
            let contents = fs::read_to_string(entry.path()).unwrap_or_default();
            format!("{}={contents}", entry.file_name().display())
        };
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut listing: Vec<_> = entries.map(|entry| describe(entry.unwrap())).collect();
        listing.sort();
        listing
    }

    fn mode(&self, name: &str) -> u32 {
        fs::metadata(self.path(name)).unwrap().permissions().mode() & 0o777
    }
}

#[test]
fn files_are_created_and_replaced_with_the_right_modes() {
    let folder = Folder::new();
    let usual_mode = folder.mode("old");
    fs::set_permissions(folder.path("old"), Permissions::from_mode(0o604)).unwrap();
    let outputs = folder.prepare(&["new", "old"], &["absent"]).unwrap();
    assert_eq!(folder.listing(), ["old=before"]);
    outputs.write(&["one", "two"]).unwrap();
    assert_eq!(folder.listing(), ["new=one", "old=two"]);
    assert_eq!([folder.mode("new"), folder.mode("old")], [usual_mode, 0o604]);
}

#[test]
fn links_lead_to_the_file_that_is_written() {
    let folder = Folder::new();
    symlink("old", folder.path("link")).unwrap();
    symlink("new", folder.path("dangling")).unwrap();
    folder.prepare(&["link", "dangling"], &[]).unwrap().write(&["one", "two"]).unwrap();
    assert_eq!(folder.listing(), ["dangling=two", "link=one", "new=two", "old=one"]);
    assert!(folder.path("link").is_symlink() && folder.path("dangling").is_symlink());
}

#[test]
fn senseless_outputs_are_refused_early() {
    let folder = Folder::new();
    fs::create_dir(folder.path("sub")).unwrap();
    symlink("old", folder.path("link")).unwrap();
    symlink("loop", folder.path("loop")).unwrap();
    fs::hard_link(folder.path("old"), folder.path("twin")).unwrap();
    for name in ["old", "link", "twin", "sub/../old"] {
        assert_fails(folder.prepare(&[name], &["old"]), Usage, "same file as the input");
        assert_fails(folder.prepare(&["old", name], &[]), Usage, "same file as the output");
    }
    assert_fails(folder.prepare(&["new", "sub/../new"], &[]), Usage, "same file as the output");
    assert_fails(folder.prepare(&["sub"], &[]), Usage, "is a folder");
    assert_fails(folder.prepare(&["absent/"], &[]), Usage, "is a folder");
    assert_fails(Outputs::prepare(&[Output::plain(Path::new(""))], &[], false), Usage, "is empty");
    assert_fails(folder.prepare(&["absent/new"], &[]), Io, "its folder doesn't exist");
    assert_fails(folder.prepare(&["old/new"], &[]), Io, "its folder doesn't exist");
    assert_fails(folder.prepare(&["loop"], &[]), Io, "symbolic links");
}

#[test]
fn a_failed_write_changes_nothing() {
    let folder = Folder::new();
    let result = folder.prepare(&["old", "new"], &[]).unwrap().write_with(|index, out| {
        out.write_all(&[0; 100_000])?;
        if index == 1 { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    });
    assert_fails(result, Io, "new: the output can't be written: the disk is full");
    assert_eq!(folder.listing(), ["old=before"]);
}

#[test]
fn a_failure_to_install_the_last_file_undoes_the_others() {
    let folder = Folder::new();
    let outputs = folder.prepare(&["old", "new", "last"], &[]).unwrap();
    let result = outputs.write_with(|index, out| {
        if index == 2 {
            fs::create_dir(folder.path("last"))?;
        }
        out.write_all(b"after")
    });
    assert_fails(result, Io, "last: the output can't be written");
    assert_eq!(folder.listing(), ["last=", "old=before"]);
}

#[test]
fn streams_are_written_last_and_a_failure_there_undoes_the_files() {
    let folder = Folder::new();
    let (mut reader, writer) = io::pipe().unwrap();
    let pipe = format!("/dev/fd/{}", writer.as_raw_fd());

    let outputs = folder.prepare(&[&pipe, "old"], &[]).unwrap();
    let result = outputs.write_with(|_, out| {
        out.write_all(b"lost")?;
        if folder.listing().len() > 1 { Err(io::Error::other("refused")) } else { Ok(()) }
    });
    assert_fails(result, Io, "old: the output can't be written: refused");

    let outputs = folder.prepare(&["/dev/full", "old", "new"], &[]).unwrap();
    assert_fails(outputs.write(&["a", "b", "c"]), Io, "the disk is full");
    assert_eq!(folder.listing(), ["old=before"]);

    let outputs = folder.prepare(&[&pipe, "/dev/null", &pipe], &[]).unwrap();
    outputs.write(&["one", "two", "three"]).unwrap();
    drop(writer);
    let mut received = String::new();
    reader.read_to_string(&mut received).unwrap();
    assert_eq!(received, "onethree");
}

#[test]
fn a_descriptor_redirected_to_a_file_is_appended_to() {
    let folder = Folder::new();
    let file = File::options().append(true).open(folder.path("old")).unwrap();
    let descriptor = format!("/dev/fd/{}", file.as_raw_fd());
    assert_fails(folder.prepare(&[&descriptor], &["old"]), Usage, "same file as the input");
    folder.prepare(&[&descriptor], &[]).unwrap().write(&[", after"]).unwrap();
    assert_eq!(folder.listing(), ["old=before, after"]);
}

#[test]
fn a_key_that_appears_during_the_work_is_not_replaced() {
    let folder = Folder::new();
    let outputs = folder.prepare(&["old", "new"], &[]).unwrap();
    fs::write(folder.path("new"), "zkey").unwrap();
    assert_fails(outputs.write(&["after", "after"]), Usage, "would replace a proving key");
    assert_eq!(folder.listing(), ["new=zkey", "old=before"]);
}
