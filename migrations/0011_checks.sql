-- The checks that need no model.

-- What the checks took from a thread's events, so that none is read twice. A rebuild drops it with its thread.
create table check_notes (
    thread integer primary key references threads on delete cascade,
    -- The version of the checks that took them.
    version integer not null,
    notes text not null
);

-- Each session's latest verdicts, for trends.
create table checks (
    session integer not null references sessions on delete cascade,
    id text not null,
    verdict text not null,
    findings integer not null,
    primary key (session, id)
);

-- The sessions whose verdicts are out of date, as of a place in the change log.
create table checks_due (session integer primary key references sessions on delete cascade);

create table checks_progress (
    only_row boolean primary key default true check (only_row),
    version integer not null default 0,
    cursor text not null default ''
);
insert into checks_progress default values;
