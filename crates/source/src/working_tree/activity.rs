//! Hears from the system that something happened in a directory, where it can.
//!
//! It is only a hint to check sooner: some file systems, and all systems but Linux, stay silent.

pub(super) use platform::Activity;

#[cfg(target_os = "linux")]
mod platform {
    use std::ffi::CString;
    use std::fs::File;
    use std::io::Read;
    use std::os::fd::{AsRawFd, FromRawFd};
    use std::os::unix::ffi::OsStrExt;
    use std::path::Path;

    /// The user's editor draws on the same allowance.
    const MAX_WATCHES: usize = 5000;
    const EVENTS: u32 =
        libc::IN_MODIFY | libc::IN_ATTRIB | libc::IN_CREATE | libc::IN_DELETE | libc::IN_MOVE;

    #[derive(Default)]
    pub struct Activity(Option<File>);

    impl Activity {
        pub fn watch<'a>(&mut self, directories: impl Iterator<Item = &'a Path>) {
            if self.0.is_none() {
                // SAFETY: the call has no preconditions.
                let descriptor =
                    unsafe { libc::inotify_init1(libc::IN_NONBLOCK | libc::IN_CLOEXEC) };
                // SAFETY: the descriptor is open and nothing else owns it.
                self.0 = (descriptor >= 0).then(|| unsafe { File::from_raw_fd(descriptor) });
            }
            let Some(events) = &self.0 else { return };
            let paths =
                directories.filter_map(|path| CString::new(path.as_os_str().as_bytes()).ok());
            for path in paths.take(MAX_WATCHES) {
                // SAFETY: the descriptor is open and the path is a valid C string.
                unsafe { libc::inotify_add_watch(events.as_raw_fd(), path.as_ptr(), EVENTS) };
            }
        }

        /// Whether anything happened since the last call.
        pub fn take(&mut self) -> bool {
            let mut buffer = [0; 16 << 10];
            self.0
                .as_mut()
                .is_some_and(|events| events.read(&mut buffer).is_ok())
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    #[derive(Default)]
    pub struct Activity;

    impl Activity {
        pub fn watch<'a>(&mut self, _: impl Iterator<Item = &'a std::path::Path>) {}

        pub fn take(&mut self) -> bool {
            false
        }
    }
}
