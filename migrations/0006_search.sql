-- Search by meaning. Keywords are in an index outside Postgres.

create table embedding_state (
    only_row boolean primary key default true check (only_row),
    -- The model that the queue is being worked off for, and the one whose vectors answer searches meanwhile.
    model text,
    searching_with text
);
insert into embedding_state default values;

create table embedding_queue (
    thread integer not null references threads on delete cascade,
    turn integer not null,
    at timestamptz not null,
    -- Rises when the turn changes again, so that work on its earlier text does not take it off the queue.
    version integer not null default 0,
    primary key (thread, turn)
);
create index on embedding_queue (at);

-- The pieces into which each turn's prose was cut, each citing the event that has most of it.
create table passages (
    hash bigint not null,
    at timestamptz not null,
    session integer not null,
    thread integer not null references threads on delete cascade,
    turn integer not null,
    seq integer not null,
    kind text not null
);
create index on passages (thread, turn);

-- One signed byte for each dimension.
create table vectors (
    hash bigint not null,
    model text not null,
    vector bytea not null,
    primary key (model, hash)
);
