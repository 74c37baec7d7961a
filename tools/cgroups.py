"""A real memory limit for a child process, in cgroup v1 or v2 (Linux only)."""

import os
import re
from pathlib import Path
from typing import Self


class CgroupUnavailable(Exception):
    pass


class MemoryCgroup:
    """A child of this process's own group. Pass `enter` as a `preexec_fn`."""

    def __init__(self, limit: int) -> None:
        groups = Path("/proc/self/cgroup").read_text()
        if v1 := re.search(r"^\d+:memory:(.*)$", groups, re.MULTILINE):
            parent, limit_file = f"/sys/fs/cgroup/memory{v1.group(1)}", "memory.limit_in_bytes"
        else:
            parent, limit_file = f"/sys/fs/cgroup{groups.split('0::')[-1].strip()}", "memory.max"

        self.folder = Path(parent) / f"snug-test-{os.getpid()}-{os.urandom(4).hex()}"
        try:
            self.folder.mkdir()
        except OSError as error:
            raise CgroupUnavailable(f"cannot make a memory cgroup: {error}") from error

        if not (self.folder / limit_file).exists():
            self.folder.rmdir()
            raise CgroupUnavailable("the memory controller is not delegated to this group")
        (self.folder / limit_file).write_text(str(limit))

    def enter(self) -> None:
        (self.folder / "cgroup.procs").write_text(str(os.getpid()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.folder.rmdir()
