//! A file that appears whole and synced, or not at all.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// A file being written. Dropping it before [`commit`](Self::commit) leaves nothing behind.
pub struct AtomicFile {
    file: File,
    /// Its name meanwhile. Where the system allows it has none, so a killed process leaves none.
    temporary: Option<TempPath>,
    target: PathBuf,
}

impl AtomicFile {
    pub fn create(target: &Path) -> io::Result<Self> {
        let replaced = match fs::metadata(target) {
            Ok(existing) if existing.is_file() => Some(existing),
            Ok(_) => return Err(io::Error::other("it exists and is not a regular file")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let (file, temporary) = match system::create_unnamed(folder_of(target)) {
            Some(file) => (file, None),
            // `create_new` leaves the mode to the umask, as for any other new file.
            None => {
                let (file, name) = with_spare_name(target, |name| File::create_new(name))?;
                (file, Some(name))
            }
        };
        if let Some(replaced) = replaced {
            tolerate_unsupported(file.set_permissions(replaced.permissions()))?;
        }
        Ok(Self { file, temporary, target: target.to_owned() })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Claims the disk space now, so that a lack of it is known before any work is done.
    pub fn reserve(&self, bytes: u64) -> io::Result<()> {
        tolerate_unsupported(system::reserve(&self.file, bytes))
    }

    pub fn commit(self) -> io::Result<()> {
        self.file.sync_all()?;
        let temporary = match self.temporary {
            Some(name) => name,
            // A link cannot replace a file, so it takes a spare name first.
            None => with_spare_name(&self.target, |name| system::link(&self.file, name))?.1,
        };
        drop(self.file);
        temporary.persist(&self.target)?;
        if cfg!(unix) {
            let folder = File::open(folder_of(&self.target));
            tolerate_unsupported(folder.and_then(|folder| folder.sync_all()))?;
        }
        Ok(())
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn with_spare_name<T>(
    target: &Path,
    create: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<(T, TempPath)> {
    Ok(tempfile::Builder::new().make_in(folder_of(target), create)?.into_parts())
}

/// Not every file system has modes, preallocation, or folders that can be synced.
fn tolerate_unsupported(result: io::Result<()>) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match result {
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        other => other,
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, FallocateFlags, Mode, OFlags};

    use super::{File, Path, io};

    fn descriptor_path(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }

    pub fn create_unnamed(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
        Path::new(&descriptor_path(&file)).exists().then_some(file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, descriptor_path(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    pub fn reserve(file: &File, bytes: u64) -> io::Result<()> {
        match rustix::fs::fallocate(file, FallocateFlags::empty(), 0, bytes) {
            Err(rustix::io::Errno::OPNOTSUPP | rustix::io::Errno::INTR) => Ok(()),
            other => Ok(other?),
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::{File, Path, io};

    pub fn create_unnamed(_folder: &Path) -> Option<File> {
        None
    }

    pub fn link(_file: &File, _name: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn reserve(_file: &File, _bytes: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
