//! Writes a command's output to standard output, or atomically to a file.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use super::{CommandError, CommandResult};

/// Writes `content` to `file`, or to standard output if there is no file or it is `-`.
pub(super) fn write_output(mut content: impl Read, file: Option<&Path>) -> CommandResult {
    let Some(path) = file.filter(|path| *path != Path::new("-")) else {
        io::copy(&mut content, &mut io::stdout())?;
        return Ok(io::stdout().flush()?);
    };
    replace(path, &mut content).map_err(|error| {
        let message = format!("cannot write {}: {error}", path.display());
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => CommandError::failed(
                format!("{message}; an earlier file of that name is as it was"),
            ),
            _ => CommandError::usage(format!("{message}; name another file")),
        }
    })
}

fn replace(path: &Path, content: &mut impl Read) -> io::Result<()> {
    let earlier = fs::metadata(path).ok();
    // A device or a pipe cannot be replaced.
    if earlier.as_ref().is_some_and(|earlier| !earlier.is_file()) {
        return io::copy(content, &mut File::create(path)?).map(drop);
    }
    // A symbolic link is kept, and its target is replaced.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let create = |draft: &Path| File::create_new(draft);
    let mut draft = tempfile::Builder::new().make_in(path.parent().unwrap_or(&path), create)?;
    if let Some(earlier) = earlier {
        draft.as_file().set_permissions(earlier.permissions())?;
    }
    io::copy(content, draft.as_file_mut())?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Failing;

    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::StorageFull.into())
        }
    }

    #[test]
    fn a_file_is_replaced_only_by_a_whole_one() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("backup");
        replace(&path, &mut &b"yesterday"[..]).unwrap();
        replace(&path, &mut (&b"tod"[..]).chain(Failing)).unwrap_err();
        assert_eq!(
            (
                fs::read(&path).unwrap(),
                fs::read_dir(&folder).unwrap().count()
            ),
            (b"yesterday".to_vec(), 1)
        );
        replace(&path, &mut &b"today"[..]).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"today");
    }
}
