"""Transfer of a file's owner, group, mode and access control list to the file that replaces it."""

import contextlib
import os
import stat
import sys
from pathlib import Path

_ACL_ATTRIBUTES = ("system.posix_acl_access", "system.nfs4_acl")


def copy_permissions(source: Path, target: Path) -> None:
    """Give `target` the permissions of `source`, as far as this user may. No other user gains access."""
    status = source.stat()
    mode = stat.S_IMODE(status.st_mode)
    with contextlib.suppress(OSError):
        os.chown(target, -1, status.st_gid)
    if target.stat().st_gid == status.st_gid:
        _copy_acl(source, target)
    else:
        # The group bits now apply to another group, whose members had the access of all other users.
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    # FAT and some network shares have one mode for all files, and reject a change.
    with contextlib.suppress(PermissionError):
        target.chmod(mode)
    # Only root can give a file away.
    with contextlib.suppress(OSError):
        os.chown(target, status.st_uid, -1)


def _copy_acl(source: Path, target: Path) -> None:
    """Replace the access control list that `target` inherited from its directory with that of `source`, if any."""
    if sys.platform == "linux":
        for attribute in _ACL_ATTRIBUTES:
            with contextlib.suppress(OSError):
                os.removexattr(target, attribute)
            with contextlib.suppress(OSError):
                os.setxattr(target, attribute, os.getxattr(source, attribute))
