-- The archive: everything that recorders sent, redacted, and the log of changes to what is derived from it.

-- One row. Every write to the archive locks it, so changes are numbered in the order in which they commit.
create table archive (
    only_row boolean primary key default true check (only_row),
    -- Part of every cursor. A restore changes it.
    epoch text not null default left(gen_random_uuid()::text, 8),
    last_change bigint not null default 0,
    -- Changes up to this one have been dropped from the log.
    pruned_through bigint not null default 0,
    -- The last id given to a session, thread or source. None is given twice.
    last_id integer not null default 0,
    -- How many deletions have left bytes that may still be in Postgres's files.
    scrubs_owed bigint not null default 0,
    -- The fingerprint of the prices at which stored calls are costed.
    prices text not null default ''
);
insert into archive default values;

-- The first five columns are the session's identity, which a rebuild keeps. The rest are derived.
create table sessions (
    id integer primary key,
    -- session_id without dashes.
    key text collate "C" not null unique,
    session_id text not null,
    vendor text not null,
    -- The name of the machine that recorded it; null for the server's own.
    machine text,
    -- The version of the projection that wrote the derived rows; 0 asks for a rebuild.
    projection integer not null,
    -- False until it holds more than commands and notices.
    listed boolean not null,
    cwd text,
    -- The folder as the transcript has it, before `kcap remap`. Absolute paths in its events start from this one.
    recorded_cwd text,
    root text,
    repo_hash text,
    repo_owner text,
    repo_name text,
    branch text,
    model text,
    renamed text,
    agent_title text,
    first_prompt text,
    first_command text,
    last_prompt text,
    -- The origin that the agent named, and whether it said that this is a fork at all.
    forked_from text,
    is_fork boolean not null,
    started_at timestamptz,
    last_activity_at timestamptz,
    activity text not null,
    activity_at timestamptz,
    -- When it last started or worked, and when it was last closed. It has ended if the second is the later.
    busy_at timestamptz,
    ended_at timestamptz,
    -- A hook has fired, so its end is likely to be reported too.
    hooked boolean not null,
    active_until timestamptz not null,
    turn_count integer not null,
    event_count integer not null,
    tool_count integer not null,
    error_count integer not null,
    subagent_count integer not null,
    -- The session that is billed for the calls that this one copied.
    origin integer
) with (fillfactor = 80);
create index on sessions (repo_hash);
create index on sessions ((coalesce(last_activity_at, active_until)), id) where listed;
create index on sessions (active_until) where listed;

create table sources (
    id integer primary key,
    key text collate "C" not null unique,
    session integer not null references sessions on delete cascade,
    vendor text not null,
    agent_id text,
    kind text not null,
    -- Of a thread's transcripts, only those with the lowest value are projected.
    precedence smallint not null,
    generation integer not null,
    position integer not null,
    -- How many records it has in all generations. Records are numbered through them.
    records integer not null,
    stamp text not null,
    cursor text not null,
    -- Derived: the decoder's state, and the times of the first and the latest timed record.
    state bytea not null,
    first_at timestamptz,
    last_at timestamptz
) with (fillfactor = 80);
create index on sources (session);

-- Consecutive records, each ending in a newline, as one zstd frame with a checksum.
create table blocks (
    source integer not null,
    first_record integer not null,
    records integer not null,
    generation integer not null,
    raw_bytes integer not null,
    -- When the source was written; kept only where a record may need it for a time.
    modified_at timestamptz,
    -- Each record's line in its file, for senders whose lines can arrive in any order.
    lines integer[],
    data bytea not null,
    primary key (source, first_record)
);
alter table blocks alter data set storage external;

create table tombstones (
    session_key text collate "C" primary key,
    deleted_at timestamptz not null default now()
);

create table changes (
    id bigint primary key,
    at timestamptz not null default now(),
    kind text not null,
    session integer not null,
    thread integer not null,
    -- A range of the thread's events, both ends included.
    first_event integer not null,
    last_event integer not null,
    -- For a deletion, since the session's row is gone.
    session_id text
);
