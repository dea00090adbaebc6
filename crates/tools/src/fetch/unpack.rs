//! Takes the wanted programs out of a conda package, in either of its two formats.
//!
//! Files are created under our own names, so no path in an archive is ever followed.

use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::Package;
use crate::Tool;

pub(super) fn unpack(archive: File, package: &Package, dir: &Path) -> io::Result<()> {
    match package.file.strip_suffix(".conda") {
        Some(stem) => {
            let mut zip = zip::ZipArchive::new(archive)?;
            let contents = zip.by_name(&format!("pkg-{stem}.tar.zst"))?;
            copy_tools(&mut zstd::Decoder::new(contents)?, package, dir)
        }
        None => copy_tools(&mut bzip2::read::MultiBzDecoder::new(archive), package, dir),
    }
}

fn copy_tools(tar: &mut dyn Read, package: &Package, dir: &Path) -> io::Result<()> {
    let mut missing = package.tools.to_vec();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let is_here = |tool: &Tool| {
            path == Path::new("bin").join(tool.name())
                || (path.starts_with("plugins") && path.ends_with(tool.name()))
        };
        let wanted = missing.iter().position(is_here);
        let Some(index) = wanted.filter(|_| entry.header().entry_type().is_file()) else {
            continue;
        };
        let target = dir.join(missing.swap_remove(index).name());
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o755)
            .open(target)?;
        let mut writer = BufWriter::with_capacity(1 << 20, file);
        io::copy(&mut entry, &mut writer)?;
        writer.into_inner()?.sync_all()?;
        if missing.is_empty() {
            return Ok(());
        }
    }
    let names: Vec<_> = missing.iter().map(|tool| tool.name()).collect();
    Err(io::Error::other(format!(
        "{} has no {}",
        package.file,
        names.join(" or ")
    )))
}
