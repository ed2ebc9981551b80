-- Reviews by a second agent, agents that agents started, and wake-ups.

create table flows (
    flow_run_id text primary key,
    definition_id text not null,
    title text not null,
    -- The top of the driver's working tree, or outside git its folder.
    folder text not null,
    workspace text not null,
    -- The commit that every round's diff starts at. Null if there is none yet.
    base text,
    driver text,
    session integer references sessions on delete cascade,
    reviewer text not null,
    model text,
    created_at timestamptz not null default now(),
    used_at timestamptz not null default now(),
    closed_at timestamptz
);
create index on flows (session);

create table flow_rounds (
    flow_run_id text not null references flows on delete cascade,
    number integer not null,
    message text not null,
    changed_files integer not null,
    left_out text[] not null,
    outcome text not null default 'running',
    report text,
    -- The id of the one token that may report on it.
    credential text not null unique,
    agent text references hosted_agents on delete set null,
    -- The reviewer's, which the report quotes.
    session integer references sessions on delete cascade,
    started_at timestamptz not null,
    ended_at timestamptz,
    primary key (flow_run_id, number)
);
create index on flow_rounds (session);

-- Every agent that flows launched, for the limits. A reviewer has no depth.
create table flow_launches (
    agent text primary key,
    depth integer,
    launched_at timestamptz not null default now()
);

create table wakeups (
    wakeup_id text primary key,
    agent text not null references hosted_agents on delete cascade,
    prompt text not null,
    due_at timestamptz not null,
    state text not null default 'pending',
    reason text,
    settled_at timestamptz
);
create index on wakeups (agent);
