"""A backup moves between the private Postgres and the one that with-postgres.sh provides, in both directions."""

import os
import unittest

from host import LOCAL, Host, eventually


class PostgresVersions(unittest.TestCase):
    def test_a_backup_restores_into_another_version_and_back(self) -> None:
        private, external = Host(self), Host(self)
        lines = private.prompt("figs", "Wrap the figs")
        private.run(*LOCAL)
        external.run(*LOCAL, "--database-url", os.environ["KCAP_TEST_OWNED_DATABASE_URL"])
        for source, target in ((private, external), (external, private)):
            source.run("local", "backup", "all.kcap")
            target.run("local", "restore", source.home / "all.kcap", "--yes")
            self.assertEqual(target.archived("figs"), lines)
            eventually("it is found", lambda host=target: host.found("figs") == ["figs"])
