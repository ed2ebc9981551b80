-- The plan ledger. Every text belongs to the session that wrote it, and goes when that session does.

create table plans (
    id integer generated always as identity primary key,
    plan_id text not null unique,
    -- `mcp`, or `adapter:<agent>` for a plan read from a transcript.
    source text not null,
    -- The session whose transcript it was read from. Such a plan is derived again whenever the transcript changes it.
    read_from integer unique references sessions on delete cascade,
    work_item_id text,
    declared_at timestamptz not null default now()
);

create table plan_sessions (
    plan integer not null references plans on delete cascade,
    session integer not null references sessions on delete cascade,
    wrote_at timestamptz not null,
    primary key (plan, session)
);
create index on plan_sessions (session);

create function drop_abandoned_plan() returns trigger language plpgsql as $$
begin
    delete from plans p where id = old.plan and not exists (select from plan_sessions where plan = p.id);
    return null;
end $$;
create trigger drop_abandoned_plan after delete on plan_sessions for each row execute function drop_abandoned_plan();

create table plan_documents (
    plan integer not null references plans on delete cascade,
    -- A hash of the workspace and the path.
    document_key text not null,
    session integer not null references sessions on delete cascade,
    kind text not null,
    title text not null,
    path text,
    argues_from text,
    argues_from_key text,
    content_hash text not null,
    -- Null for a document that was declared by its hash alone.
    content text,
    version integer not null default 1,
    declared_at timestamptz not null,
    primary key (plan, document_key)
);
create index on plan_documents (document_key);
create index on plan_documents (session);

create table plan_tasks (
    plan integer not null references plans on delete cascade,
    task_id text not null,
    session integer not null references sessions on delete cascade,
    -- From 1; null once a later list has left it out.
    ordinal integer,
    title text not null,
    status text not null,
    primary key (plan, task_id)
);
create index on plan_tasks (session);

create table plan_transitions (
    id bigint generated always as identity primary key,
    plan integer not null,
    task_id text not null,
    session integer not null references sessions on delete cascade,
    at timestamptz not null,
    -- Null when the task was added.
    was text,
    status text not null,
    note text,
    foreign key (plan, task_id) references plan_tasks on delete cascade
);
create index on plan_transitions (plan, task_id, id);
create index on plan_transitions (session);

-- Each plan, with the plans that its tasks and its documents are shown from: what was not declared is filled in from the
-- transcripts of its sessions, the latest writer's first.
create view plan_view as
select p.*, (select max(wrote_at) from plan_sessions where plan = p.id) as updated_at,
       coalesce((select plan from plan_tasks where plan = any(shown) order by array_position(shown, plan) limit 1), p.id) as tasks_from,
       coalesce((select plan from plan_documents where plan = any(shown) order by array_position(shown, plan) limit 1), p.id) as documents_from,
       -- Its session has declared a plan, which stands in its place.
       exists (select from plan_sessions where session = p.read_from and plan <> p.id) as is_superseded
from plans p, lateral (
    select p.id || array(
        select own.id from plan_sessions w join plans own on own.read_from = w.session where w.plan = p.id order by w.wrote_at desc
    ) as shown
) candidates;

create index on events (thread, seq) where action = 'plan';
