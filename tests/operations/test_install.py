"""kcap, installed outside its source, does its main job for a user who is not root."""

import os
import subprocess
import unittest
from pathlib import Path

from host import LOCAL, Host, eventually, given, scratch, shell

SOURCE = Path(__file__).resolve().parents[2]
NOBODY = 65534


class Installed(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = scratch(self)
        self.folder.chmod(0o755)

    def assert_works(self, program: Path) -> None:
        is_root = os.geteuid() == 0
        prefix = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"] if is_root else []
        host = Host(self, prefix, program)
        history = host.prompt("history", "Graft the medlar")
        if is_root:
            shell("chown", "-R", f"{NOBODY}:{NOBODY}", host.home)
        host.run(*LOCAL)
        self.assertNotEqual(Path(f"/proc/{host.json('local', 'status')['server_pid']}").stat().st_uid, 0)
        self.assertEqual((host.archived("history"), host.found("medlar")), (history, ["history"]))
        host.wait_for("live", host.prompt("live", "Water the quince"))
        eventually("the running session is found", lambda: host.found("quince") == ["live"])
        host.run("local", "backup", "all.kcap")
        host.run("local", "restore", "all.kcap", "--yes")
        self.assertEqual(host.archived("history"), history)
        host.run("uninstall", "--yes", "--purge-local")
        self.assertFalse(host.root.exists())

    def test_from_the_release_archive(self) -> None:
        package = [SOURCE / "deploy/package.sh", self.folder, given("KCAP_BINARY")]
        archive = subprocess.run(package, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
        subprocess.run(["sha256sum", "--check", "--quiet", f"{archive}.sha256"], check=True, cwd=self.folder)
        shell("tar", "-C", self.folder, "-xzf", archive)
        (program,) = self.folder.glob("kcap-*/kcap")
        self.assert_works(program)

    def test_by_cargo_install_from_git(self) -> None:
        """It builds the last commit from nothing, for release."""
        install = ["cargo", "install", "--locked", "--git", SOURCE.as_uri(), "--root", self.folder, "kcap"]
        subprocess.run(install, check=True, cwd=self.folder)
        self.assert_works(self.folder / "bin/kcap")
