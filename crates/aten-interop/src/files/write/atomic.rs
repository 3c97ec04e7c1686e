//! A file that appears whole and synced, or not at all.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// How the name of a file that is not yet in its place starts and ends.
const SPARE: (&str, &str) = (".tmp", "");

/// A file being written. Dropping it before [`commit`](Self::commit) leaves nothing behind.
pub struct AtomicFile {
    file: File,
    /// Its name meanwhile. Where the system allows it has none, so a killed process leaves none.
    temporary: Option<TempPath>,
    target: PathBuf,
}

impl AtomicFile {
    pub fn create(target: &Path) -> io::Result<Self> {
        let replaced = check_replaceable(target)?;
        let (file, temporary) = match system::create_unnamed(folder_of(target)) {
            Some(file) => (file, None),
            // `create_new` leaves the mode to the umask, as for any other new file.
            None => {
                let (file, name) = with_spare_name(target, SPARE, |name| File::create_new(name))?;
                (file, Some(name))
            }
        };
        if let Some(replaced) = replaced {
            #[cfg(unix)]
            take_owner(&file, &replaced)?;
            tolerate_unsupported(file.set_permissions(replaced.permissions()))?;
            system::copy_access_list(target, &file)?;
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

    /// Syncs and closes the file, and gives it a temporary name that starts and ends so.
    pub fn close_as(self, prefix: &str, suffix: &str) -> io::Result<TempPath> {
        sync(&self.file)?;
        let (affixes, Self { file, temporary, target }) = ((prefix, suffix), self);
        match temporary {
            Some(name) if affixes == SPARE => Ok(name),
            Some(name) => {
                drop(file);
                let (_, mut spare) =
                    with_spare_name(&target, affixes, |it| File::create_new(it).map(drop))?;
                spare.disable_cleanup(true);
                rename(name, &spare).inspect_err(|_| spare.disable_cleanup(false))
            }
            // A link cannot replace a file, so it takes a spare name first.
            None => Ok(with_spare_name(&target, affixes, |name| system::link(&file, name))?.1),
        }
    }

    /// Puts the file in its place, which lasts through a crash once the folder is synced.
    pub fn replace(self) -> io::Result<()> {
        let target = self.target.clone();
        rename(self.close_as(SPARE.0, SPARE.1)?, &target)?.disable_cleanup(true);
        Ok(())
    }

    pub fn commit(self) -> io::Result<()> {
        let target = self.target.clone();
        self.replace().and_then(|()| sync_folder_of(&target))
    }
}

/// Refuses a target that the user may not write. A rename alone would ask only about the folder.
pub fn check_replaceable(target: &Path) -> io::Result<Option<fs::Metadata>> {
    let existing = match fs::metadata(target) {
        Ok(existing) if existing.is_file() => existing,
        Ok(_) => return Err(io::Error::other("it exists and is not a regular file")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(error),
    };
    let is_denied = |error: io::Error| error.kind() == io::ErrorKind::PermissionDenied;
    if existing.permissions().readonly()
        || File::options().write(true).open(target).is_err_and(is_denied)
    {
        let message = "it is read-only; make it writable, or choose another name";
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
    }
    Ok(Some(existing))
}

#[cfg(unix)]
fn take_owner(file: &File, replaced: &fs::Metadata) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, fchown};
    let (own, user, group) = (file.metadata()?, replaced.uid(), replaced.gid());
    if (own.uid(), own.gid()) == (user, group) {
        return Ok(());
    }
    fchown(file, Some(user), Some(group)).map_err(|cause| {
        let message = format!(
            "it belongs to user {user} and group {group}, to whom a new file cannot be given; \
             choose another name, or remove it first"
        );
        io::Error::new(cause.kind(), message)
    })
}

/// Moves a temporary file, which stays temporary under its new name.
pub fn rename(mut file: TempPath, target: &Path) -> io::Result<TempPath> {
    // Unlike `TempPath::persist`, this replaces a file that is open on Windows.
    let target = std::path::absolute(target)?;
    fs::rename(&file, &target)?;
    file.disable_cleanup(true);
    TempPath::try_from_path(target)
}

/// Makes `target` a second, temporary name of `file`.
pub fn link_over(file: &Path, target: &Path) -> io::Result<TempPath> {
    rename(with_spare_name(target, SPARE, |name| fs::hard_link(file, name))?.1, target)
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn with_spare_name<T>(
    target: &Path,
    (prefix, suffix): (&str, &str),
    create: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<(T, TempPath)> {
    let mut names = tempfile::Builder::new();
    Ok(names.prefix(prefix).suffix(suffix).make_in(folder_of(target), create)?.into_parts())
}

pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    if !cfg!(unix) {
        return Ok(());
    }
    tolerate_unsupported(File::open(folder_of(path)).and_then(|folder| sync(&folder)))
}

fn sync(file: &File) -> io::Result<()> {
    #[cfg(unix)]
    return or_plain_sync(file.sync_all(), file);
    #[cfg(not(unix))]
    return file.sync_all();
}

/// On macOS the standard library asks for `F_FULLFSYNC`, which network shares lack.
#[cfg(unix)]
fn or_plain_sync(full: io::Result<()>, file: &File) -> io::Result<()> {
    use rustix::io::Errno;
    match full.as_ref().err().and_then(Errno::from_io_error) {
        Some(errno) if [Errno::NOTSUP, Errno::NOTTY, Errno::INVAL].contains(&errno) => {
            Ok(rustix::fs::fsync(file)?)
        }
        _ => full,
    }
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

    use rustix::fs::{AtFlags, CWD, FallocateFlags, Mode, OFlags, XattrFlags};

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

    /// Without its list, a file's mode would give its group what the list gave to others.
    pub fn copy_access_list(from: &Path, to: &File) -> io::Result<()> {
        const NAME: &str = "system.posix_acl_access";
        let Ok(len) = rustix::fs::getxattr(from, NAME, &mut [0; 0]) else { return Ok(()) };
        let mut list = vec![0; len];
        let len = rustix::fs::getxattr(from, NAME, &mut list)?;
        super::tolerate_unsupported(
            rustix::fs::fsetxattr(to, NAME, &list[..len], XattrFlags::empty()).map_err(Into::into),
        )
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

    pub fn copy_access_list(_from: &Path, _to: &File) -> io::Result<()> {
        Ok(())
    }

    pub fn reserve(_file: &File, _bytes: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(all(test, unix))]
mod tests {
    use rustix::io::Errno;

    #[test]
    fn only_a_missing_full_sync_is_replaced_by_a_plain_one() {
        let file = tempfile::tempfile().unwrap();
        assert!(super::or_plain_sync(Err(Errno::NOTSUP.into()), &file).is_ok());
        assert!(super::or_plain_sync(Err(Errno::IO.into()), &file).is_err());
    }
}
