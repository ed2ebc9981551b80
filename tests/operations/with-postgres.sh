#!/bin/sh
# Runs a command beside a throwaway cluster of the system's Postgres (Debian's 15 unless POSTGRES_BIN says otherwise).
# Every installation of the suite then gets a database there, through --database-url.
#
#   tests/operations/with-postgres.sh cargo test --workspace --test suite
set -eu

bin=${POSTGRES_BIN:-/usr/lib/postgresql/15/bin}
cluster=$(mktemp -d)
as=""
if [ "$(id -u)" = 0 ]; then
    as="setpriv --reuid=65534 --regid=65534 --clear-groups env -C /"
    chown 65534:65534 "$cluster"
fi
trap '$as "$bin/pg_ctl" -D "$cluster/data" -m immediate stop >/dev/null; rm -rf "$cluster"' EXIT
trap 'exit 130' INT TERM

$as "$bin/initdb" -D "$cluster/data" -U postgres -A trust -E UTF8 --locale C.UTF-8 --no-sync >/dev/null
$as "$bin/pg_ctl" -D "$cluster/data" -l "$cluster/log" -w -o "-c listen_addresses= -k $cluster" start >/dev/null
"$bin/psql" -X -q -h "$cluster" -U postgres -c "create role kcap login" -c "create database kcap owner kcap"
"$bin/postgres" --version

export KCAP_TEST_DATABASE_URL="postgres://postgres@localhost/postgres?host=$cluster"
# As a hosted Postgres gives it: a role that owns one database and is no superuser.
export KCAP_TEST_OWNED_DATABASE_URL="postgres://kcap@localhost/kcap?host=$cluster"
"$@"
