//! Packs and unpacks adapters. An archive is a `.tar.gz` that holds an adapter's folder at any depth.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use alluvia_core::{AdapterInfo, installation};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use sha2::{Digest, Sha256};

use super::{Bundle, Result, cannot, failed, fetch, scratch};
use crate::failure::Failure;

/// The size limit of an archive, both packed and unpacked.
pub(super) const MOST_BYTES: u64 = 2 << 30;
const MOST_ENTRIES: usize = 1000;

/// Fetches, verifies and unpacks an archive. Without `sha256`, the checksum is read from `place` plus `.sha256`.
pub(crate) fn open(place: &str, sha256: Option<&str>) -> Result<Bundle> {
    let scratch = scratch()?;
    let expected = match sha256 {
        Some(given) => given.to_owned(),
        None => published_checksum(place, scratch.path())?,
    };
    let file = fetch::file(place, &scratch.path().join("download"))?;
    let found = checksum(&file)?;
    if !found.eq_ignore_ascii_case(expected.trim()) {
        let message =
            format!("the SHA-256 of {} is {found}, not {}", fetch::shown(place), expected.trim());
        return Err(failed(message)
            .with_hint("nothing was installed; get the archive again from its publisher"));
    }
    let folder = unpack(&file, &scratch.path().join("unpacked")).map_err(|error| {
        failed(format!("{} is not an adapter's archive: {error}", fetch::shown(place)))
    })?;
    Ok(Bundle::from_folder(&folder)?.kept_in(scratch))
}

fn published_checksum(place: &str, scratch: &Path) -> Result<String> {
    let beside = format!("{place}.sha256");
    let text = fetch::file(&beside, &scratch.join("checksum")).ok().and_then(|file| {
        let mut start = String::new();
        File::open(file).ok()?.take(64).read_to_string(&mut start).ok().map(|_| start)
    });
    text.filter(|text| text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .ok_or_else(|| {
            Failure::usage(format!("there is no checksum at {}.sha256", fetch::shown(place)))
                .with_hint(
                    "check the archive's name, or give its publisher's checksum with `--sha256`",
                )
        })
}

pub(super) fn checksum(path: &Path) -> Result<String> {
    let (mut file, mut hash) = (File::open(path).map_err(cannot("read", path))?, Sha256::new());
    let mut buffer = vec![0; 1 << 16];
    loop {
        match file.read(&mut buffer).map_err(cannot("read", path))? {
            0 => return Ok(hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect()),
            read => hash.update(&buffer[..read]),
        }
    }
}

/// What an archive held. Its plain files are written, and its links are left to the caller.
#[derive(Default)]
pub(crate) struct Extracted {
    pub files: Vec<PathBuf>,
    /// The name of each symbolic link in the archive, with its target.
    pub links: Vec<(PathBuf, PathBuf)>,
}

/// Writes an archive's plain files into a folder. It makes no link, because one could make a later entry end up outside `into`.
pub(crate) fn extract(archive: &Path, into: &Path, most_entries: usize) -> io::Result<Extracted> {
    let mut archive = tar::Archive::new(GzDecoder::new(File::open(archive)?));
    let (mut bytes, mut extracted) = (0_u64, Extracted::default());
    for (count, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        let (name, kind) = (entry.path()?.into_owned(), entry.header().entry_type());
        bytes = bytes.saturating_add(entry.size());
        if !name.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(refused(&name, "lies outside the archive's folder"));
        } else if bytes > MOST_BYTES || count >= most_entries {
            return Err(refused(&name, &format!("takes it past 2 GiB or {most_entries} entries")));
        } else if kind.is_symlink() {
            extracted.links.push((name, entry.link_name()?.unwrap_or_default().into_owned()));
        } else if kind.is_file() {
            let file = into.join(&name);
            fs::create_dir_all(file.parent().unwrap_or(into))?;
            io::copy(&mut entry, &mut File::create_new(&file)?)?;
            extracted.files.push(file);
        } else if !kind.is_dir() && !kind.is_pax_global_extensions() {
            return Err(refused(&name, "is not a plain file"));
        }
    }
    Ok(extracted)
}

pub(crate) fn refused(entry: &Path, why: &str) -> io::Error {
    io::Error::other(format!("its entry {} {why}", entry.display()))
}

/// Unpacks an adapter's archive, and returns the folder that has the manifest.
fn unpack(archive: &Path, into: &Path) -> io::Result<PathBuf> {
    let Extracted { files, links } = extract(archive, into, MOST_ENTRIES)?;
    if let Some((name, _)) = links.first() {
        return Err(refused(name, "is not a plain file"));
    }
    let manifests = files.iter().filter(|file| file.ends_with(installation::MANIFEST));
    let adapters = Vec::from_iter(manifests.filter_map(|file| Some(file.parent()?.to_owned())));
    match <[PathBuf; 1]>::try_from(adapters) {
        Ok([folder]) => Ok(folder),
        Err(all) => Err(io::Error::other(format!(
            "it has {} files named {}",
            all.len(),
            installation::MANIFEST
        ))),
    }
}

pub(crate) struct Packed {
    pub adapter: AdapterInfo,
    pub sha256: String,
}

/// Writes a bundle's archive and its `.sha256` into `out`. The adapter's `path` is the archive's.
///
/// The archive has the same layout as a release of `alluvia`, so unpacking both in one folder installs the adapter.
pub(crate) fn pack(bundle: &Bundle, out: &Path) -> Result<Packed> {
    let staging = scratch()?;
    let mut adapter = bundle.place_in(staging.path())?;
    let version = adapter.version.as_deref().unwrap_or_default().replace(['/', '\\'], "_");
    let platform = format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH);
    let name = format!("alluvia-adapter-{}-{version}-{platform}.tar.gz", adapter.name);
    let path = out.join(&name);
    let write = || {
        let library = Path::new(adapter.path.file_name().unwrap_or_default());
        fs::write(staging.path().join(installation::MANIFEST), installation::manifest(library))?;
        fs::create_dir_all(out)?;
        let mut tar =
            tar::Builder::new(GzEncoder::new(File::create(&path)?, Compression::default()));
        tar.mode(tar::HeaderMode::Deterministic);
        let mut files: Vec<_> = fs::read_dir(staging.path())?.collect::<io::Result<_>>()?;
        files.sort_by_key(fs::DirEntry::file_name);
        let inside = Path::new("alluvia/lib/alluvia/adapters").join(&adapter.name);
        files.iter().try_for_each(|file| {
            tar.append_path_with_name(file.path(), inside.join(file.file_name()))
        })?;
        tar.into_inner()?.finish()?.sync_all()
    };
    write().map_err(cannot("write", &path))?;
    let (sha256, listing) = (checksum(&path)?, out.join(format!("{name}.sha256")));
    fs::write(&listing, format!("{sha256}  {name}\n")).map_err(cannot("write", &listing))?;
    adapter.path = path;
    Ok(Packed { adapter, sha256 })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Unpacks an archive of one entry, whose name the builder would refuse to write.
    fn unpack_one(
        name: &str,
        kind: tar::EntryType,
        size: u64,
    ) -> (io::Result<PathBuf>, Vec<PathBuf>) {
        let root = tempfile::tempdir().unwrap();
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_link_name("..").unwrap();
        header.set_cksum();
        let archive = root.path().join("a.tar.gz");
        let mut tar =
            tar::Builder::new(GzEncoder::new(File::create(&archive).unwrap(), Compression::fast()));
        tar.append(&header, io::empty()).unwrap();
        tar.into_inner().unwrap().finish().unwrap();
        let outcome = unpack(&archive, &root.path().join("inside"));
        let made = root.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
        (outcome, made.filter(|path| *path != archive).collect())
    }

    #[test]
    fn an_archive_cannot_write_outside_its_folder_or_fill_the_disk() {
        use tar::EntryType::{Link, Regular, Symlink};
        for (name, kind, size, why) in [
            ("../adapter.json", Regular, 0, "lies outside"),
            ("a/../../adapter.json", Regular, 0, "lies outside"),
            ("/adapter.json", Regular, 0, "lies outside"),
            ("up", Symlink, 0, "is not a plain file"),
            ("up", Link, 0, "is not a plain file"),
            ("huge", Regular, 3 << 30, "past 2 GiB"),
        ] {
            let (outcome, made) = unpack_one(name, kind, size);
            assert!(outcome.unwrap_err().to_string().contains(why), "{name}");
            assert_eq!(made, Vec::<PathBuf>::new(), "{name}");
        }
    }
}
