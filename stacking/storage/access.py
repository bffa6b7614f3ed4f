"""Who may read a local file or folder, so that what replaces it is open to nobody else."""

import os
import stat
import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace

from stacking.progress import log

ACL = "system.posix_acl_access"
DEFAULT_ACL = "system.posix_acl_default"  # what a folder hands down to new files


def _read_acl(path: str, name: str) -> bytes | None:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(path, name)
    return None


def _write_acl(path: str, name: str, acl: bytes | None) -> None:
    if sys.platform != "linux" or _read_acl(path, name) == acl:
        return
    if acl:
        os.setxattr(path, name, acl)
    else:
        os.removexattr(path, name)


@dataclass(frozen=True)
class Access:
    mode: int
    group: int = -1  # as for chown, -1 is whichever it has
    owner: int = field(default=-1, compare=False)  # only root can hand a file over
    acl: bytes | None = None
    default_acl: bytes | None = None

    @classmethod
    def of(cls, path: str) -> "Access | None":
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return cls(
            mode=stat.S_IMODE(status.st_mode),
            group=status.st_gid,
            owner=status.st_uid,
            acl=_read_acl(path, ACL),
            default_acl=_read_acl(path, DEFAULT_ACL),
        )

    def at_most(self, other: "Access | None") -> "Access":
        return replace(self, mode=self.mode & other.mode) if other else self

    def for_file(self) -> "Access":
        """For a file that stands outside this folder, and has the same readers."""
        may_enter = self.mode & 0o111  # shifted, these become the bits to write and to read
        mode = self.mode & (may_enter << 1 | may_enter << 2)
        return replace(self, mode=mode, default_acl=None)

    def within(self, folder: "Access") -> "Access":
        """With what the folder hands down to a new file."""
        group = folder.group if folder.mode & stat.S_ISGID else self.group
        return replace(self, group=group, acl=self.acl or folder.default_acl)

    def give_to(self, path: str) -> None:
        """The path must be ours. If it cannot have the group or the ACL, no other group gains."""
        mode = self.mode
        with suppress(OSError):
            os.chown(path, self.owner, -1)
        try:
            if self.group not in (-1, os.stat(path).st_gid):
                os.chown(path, -1, self.group)
            _write_acl(path, DEFAULT_ACL, self.default_acl)
            _write_acl(path, ACL, self.acl)
        except OSError as error:
            if not mode & stat.S_IROTH:
                mode &= ~stat.S_IRWXG
                log.warning(
                    "%s cannot keep group %d and its ACL (%s), so it is private.",
                    path,
                    self.group,
                    error,
                )
        _change_mode(path, mode)


def _change_mode(path: str, mode: int) -> None:
    if stat.S_IMODE(os.stat(path).st_mode) != mode:
        with suppress(OSError):  # some mounts have one mode for all, or it is another user's
            os.chmod(path, mode)


def writers(mode: int) -> int:
    """All the permission bits of the owner, and of the group and of others if they may write."""
    may_write = mode & 0o022
    return stat.S_IRWXU | may_write | may_write << 1 | may_write >> 1


def close_work_folder(path: str, output_mode: int) -> None:
    """Leave a folder of unpublished work open only to those whom workers may run as.

    They are those who may write in it, and may also read the output. A group that shares the folder
    above stays in any case, since its workers may serve a driver whose output is private.
    """
    allowed = stat.S_IRWXU
    above = os.stat(os.path.dirname(path)).st_mode
    if output_mode & stat.S_IRGRP or above & (stat.S_IWGRP | stat.S_ISGID):
        allowed |= stat.S_IRWXG
    if output_mode & stat.S_IROTH:
        allowed |= stat.S_IRWXO
    mode = stat.S_IMODE(os.stat(path).st_mode)
    _change_mode(path, mode & (allowed & writers(mode) | stat.S_ISGID))
