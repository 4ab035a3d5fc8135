//! Why a call failed, in newlib's numbers.

use std::io;

#[derive(Clone, Copy)]
pub(super) enum Errno {
    NotPermitted = 1,
    NotFound = 2,
    Io = 5,
    TooLong = 7,
    BadHandle = 9,
    Denied = 13,
    BadPointer = 14,
    Invalid = 22,
    TooManyFiles = 24,
    NoSpace = 28,
    ReadOnly = 30,
    NotImplemented = 88,
}

impl From<io::Error> for Errno {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::NotFound => Self::NotFound,
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => Self::ReadOnly,
            io::ErrorKind::StorageFull => Self::NoSpace,
            _ => Self::Io,
        }
    }
}
