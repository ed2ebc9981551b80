"""An upgrade between two real builds that differ by a migration and a decoder, which next-build.sh makes."""

import json
import unittest

from host import LOCAL, Host, eventually, given


class TwoRealBuilds(unittest.TestCase):
    def setUp(self) -> None:
        self.old, self.next = given("KCAP_BUILDS") / "old", given("KCAP_BUILDS") / "next"
        self.host = Host(self, program=self.old)
        self.lines = self.host.prompt("apples", "Press the apples")
        self.host.run(*LOCAL)
        self.host.run("set-title", "--session", "apples", "Cider day")

    def session(self, host: Host) -> dict[str, str]:
        (session,) = host.json("sessions", "--repo", "all", "--all")["items"]
        return session

    def assert_whole(self, host: Host, branch: str) -> None:
        eventually("history is derived by this build's decoder", lambda: self.session(host)["branch"] == branch)
        self.assertEqual((host.archived("apples"), self.session(host)["title"]), (self.lines, "Cider day"))
        eventually("it is found", lambda: host.found("apples") == ["apples"])

    def test_the_data_is_migrated_history_is_derived_again_and_there_is_no_way_back(self) -> None:
        self.assert_whole(self.host, "main")
        self.host.run("local", "upgrade", "--from", self.next)
        self.assert_whole(self.host, "MAIN")
        self.host.wait_for("apples", self.host.prompt("apples", "Bottle them"))
        back = self.host.attempt("local", "upgrade", "--from", self.old, "--json")
        self.assertEqual((back.returncode, json.loads(back.stdout)["reason"]), (3, "stack_newer"))

    def test_a_build_that_migrates_and_then_fails_is_rolled_back(self) -> None:
        # The new server needs to write this token after migrating, and cannot.
        token = self.host.home / ".config/kcap-local/tokens/agent"
        token.unlink()
        token.mkdir()
        failed = self.host.attempt("local", "upgrade", "--from", self.next, "--json")
        self.assertEqual(failed.returncode, 1, failed.stderr)
        self.assertIn("rolled_back", [json.loads(line)["event"] for line in failed.stdout.splitlines()])
        token.rmdir()
        # The old build would refuse a database that still had the new migration.
        self.host.run("local", "start")
        self.assert_whole(self.host, "main")
        self.host.run("local", "upgrade", "--from", self.next)
        self.assert_whole(self.host, "MAIN")

    def test_a_backup_restores_into_a_later_build_and_not_into_an_earlier_one(self) -> None:
        later, backup = Host(self, program=self.next), self.host.home / "all.kcap"
        later.run(*LOCAL)
        self.host.run("local", "backup", backup)
        later.run("local", "restore", backup, "--yes")
        self.assert_whole(later, "MAIN")
        later.run("local", "backup", backup)
        self.assertIn("later build", self.host.attempt("local", "restore", backup, "--yes").stderr)
        self.assert_whole(self.host, "main")
