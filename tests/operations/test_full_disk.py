"""A disk that fills while sessions are recorded. Run under `unshare -m`, so that the mount is the test's own."""

import errno
import json
import secrets
import unittest
from pathlib import Path

from host import LOCAL, Host, eventually, shell


def fill(file: Path) -> None:
    with file.open("ab", buffering=0) as ballast:
        for size in (1 << 20, 1):
            try:
                while True:
                    ballast.write(bytes(size))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise


class FullDisk(unittest.TestCase):
    def test_nothing_is_lost_or_doubled_and_recording_resumes_once_there_is_room(self) -> None:
        host = Host(self)
        host.root.mkdir(parents=True)
        shell("mount", "-t", "tmpfs", "-o", "size=600m,mode=700", "tmpfs", host.root)
        self.addCleanup(shell, "umount", "--lazy", host.root)
        self.addCleanup(host.stop)
        host.run(*LOCAL)
        acknowledged = host.prompt("pears", "Pick the first pears")
        host.wait_for("pears", acknowledged)

        fill(host.root / "ballast")
        # More than is left of Postgres's log segment, so that its log cannot grow either.
        for _ in range(24):
            lines = host.prompt("pears", secrets.token_hex(250_000))
        lines = host.prompt("pears", "Store the quinces")
        hook = json.dumps({"hook_event_name": "Stop", "session_id": "pears"})
        self.assertEqual(host.run("hook", "--claude", stdin=hook), "")
        self.assertNotEqual(host.attempt("import", "--all", "--yes").returncode, 0)
        self.assertNotEqual(host.attempt("local", "backup", host.root / "all.kcap").returncode, 0)
        self.assertEqual(list(host.root.glob("*kcap*")), [])

        (host.root / "ballast").unlink()
        host.wait_for("pears", lines)
        eventually("the index catches up", lambda: host.found("quinces") == ["pears"])
        self.assertEqual(host.json("sessions", "--repo", "all", "--all")["items"][0]["event_count"], len(lines))
        host.run("local", "verify")
