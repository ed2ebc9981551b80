-- Decisions on tool calls that the server made itself. A hook's decisions are in its session's hook source.

create table approval_decisions (
    session integer not null references sessions on delete cascade,
    at timestamptz not null default now(),
    decision jsonb not null
);
create index on approval_decisions (session);
