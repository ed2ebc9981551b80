-- Lessons: the facts that evals found, grouped by meaning, and what a person decided about them.

create table skills (
    id text primary key default gen_random_uuid()::text,
    -- Null for lessons that apply everywhere.
    repo_hash text,
    category text not null,
    state text not null default 'approved',
    introduction text,
    revision integer not null default 0,
    unique nulls not distinct (repo_hash, category)
);

create table lessons (
    id text primary key default gen_random_uuid()::text,
    -- Null if it was found outside any repository.
    repo_hash text,
    repo text,
    everywhere boolean not null default false,
    category text not null,
    status text not null default 'candidate',
    -- What a person wrote or approved. No later fact changes it.
    curated_text text,
    targets text[] not null default '{}',
    vendors text[] not null default '{}',
    skill text references skills,
    reason text,
    created_at timestamptz not null default clock_timestamp(),
    -- Its meaning, and a digest of the model and the text that this came from.
    vector bytea,
    vector_of text,
    check (status <> 'promoted' or curated_text is not null)
);
create index on lessons (repo_hash);

create table facts (
    id bigint generated always as identity primary key,
    lesson text not null references lessons on delete cascade,
    session integer not null references sessions on delete cascade,
    at timestamptz not null default clock_timestamp(),
    text text not null,
    finding text,
    citations jsonb not null,
    unique (session, text)
);
create index on facts (lesson);

-- A lesson that nobody adopted goes when its last fact does.
create function drop_bare_lessons() returns trigger language plpgsql as $$
begin
    delete from lessons l
    where id in (select lesson from gone) and curated_text is null and not exists (select from facts where lesson = l.id);
    update lessons set vector = null, vector_of = null where id in (select lesson from gone);
    return null;
end $$;
create trigger drop_bare_lessons after delete on facts referencing old table as gone execute function drop_bare_lessons();

-- An eval of a chain quotes every session in it, and so do its facts and the answers that were paid for.
create function drop_quoting_evals() returns trigger language plpgsql as $$
begin
    delete from facts f using eval_runs r join eval_answers a on a.run = r.id
    where old.id = any(r.earlier) and f.session = r.session and f.text = a.answer->>'lesson';
    delete from model_answers where session in (select session from eval_runs where old.id = any(earlier));
    delete from eval_runs where old.id = any(earlier);
    return null;
end $$;
create trigger drop_quoting_evals after delete on sessions for each row execute function drop_quoting_evals();

create view lesson_view as
select l.*, l.id as cluster_id, coalesce(l.curated_text, f.first) as text,
       case when l.status = 'promoted' then l.curated_text end as promoted_text,
       -- Later facts are compared with the first, however a person has reworded it.
       coalesce(f.first, l.curated_text) as gist,
       f.weight, coalesce(f.last_at, l.created_at) as last_seen_at
from lessons l, lateral (
    select (array_agg(text order by id))[1] as first, count(distinct session) as weight, max(at) as last_at
    from facts where lesson = l.id
) f;

-- Pairs that a person said are not the same lesson.
create table distinct_lessons (
    one text not null references lessons on delete cascade,
    other text not null references lessons on delete cascade,
    primary key (one, other)
);

-- Writes that have been applied, and the lesson or skill that each was about.
create table knowledge_operations (
    id text primary key,
    subject text not null
);

-- Derived: each failed command, by a hash of its output's telling line.
create table failures (
    thread integer not null references threads on delete cascade,
    session integer not null,
    -- The result, and its invocation.
    seq integer not null,
    invocation integer not null,
    -- The later invocation at which the same work succeeded.
    overcome_at integer,
    -- With `at`, equal for a failure and its copies in forks.
    key bigint not null,
    at timestamptz not null,
    signature bigint not null,
    primary key (thread, seq)
);
create index on failures (session);
create index on failures (signature);
