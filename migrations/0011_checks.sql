-- The checks that need no model.

-- What the checks took from a stretch of a thread's events, so that none is read twice. A rebuild drops it with its thread.
create table check_notes (
    thread integer not null references threads on delete cascade,
    first_event integer not null,
    -- The version of the checks that took them.
    version integer not null,
    notes text not null,
    primary key (thread, first_event)
);

-- What a session's events came to, which holds until `stamp` differs. A rebuild drops it with one of its threads.
create table check_results (
    session integer primary key,
    thread integer not null unique references threads on delete cascade,
    stamp text not null,
    result jsonb not null,
    -- The longer it took, the longer background work leaves the session alone.
    rests_until timestamptz not null
);

-- Each session's latest verdicts, for trends.
create table checks (
    session integer not null references sessions on delete cascade,
    id text not null,
    verdict text not null,
    findings integer not null,
    primary key (session, id)
);
create index on checks (session) where verdict = 'fail';

-- The sessions whose verdicts are out of date.
create table checks_due (session integer primary key references sessions on delete cascade);
create index on sessions (origin) where origin is not null;
