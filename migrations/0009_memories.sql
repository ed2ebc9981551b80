-- Memories: notes that are saved to outlive the session that wrote them.

create table memories (
    id integer generated always as identity primary key,
    memory_id text not null unique default replace(gen_random_uuid()::text, '-', ''),
    slug text not null,
    -- Null for every repository, and for every machine.
    repo_hash text,
    machine_tag text,
    audience text not null,
    kind text not null,
    form text not null,
    description text not null,
    content text not null,
    session integer references sessions on delete set null,
    created_at timestamptz not null default now(),
    updated_at timestamptz not null default now(),
    archived_at timestamptz,
    -- Punctuation is taken out first, or Postgres would keep a path as one word and drop <Name> as a tag.
    words tsvector not null generated always as (
        setweight(to_tsvector('english', regexp_replace(slug || ' ' || description, '[[:punct:]]', ' ', 'g')), 'A')
        || to_tsvector('english', regexp_replace(content, '[[:punct:]]', ' ', 'g'))
    ) stored,
    -- Made when it is first needed, and again after the text or the model changes.
    vector_model text,
    vector bytea
);
create unique index on memories (slug, repo_hash, machine_tag) nulls not distinct where archived_at is null;
create index on memories (session);

create table memory_entries (
    entry_id integer generated always as identity primary key,
    memory integer not null references memories on delete cascade,
    title text not null,
    body text not null,
    idempotency_key text,
    created_at timestamptz not null default now(),
    settled_at timestamptz,
    resolution text,
    words tsvector not null generated always as (
        to_tsvector('english', regexp_replace(title || ' ' || body, '[[:punct:]]', ' ', 'g'))
    ) stored,
    unique (memory, idempotency_key)
);

create view memory_view as
select m.*,
       (select project_of(s) from sessions s where s.repo_hash = m.repo_hash limit 1) as repo,
       case when m.form = 'log' then (select count(*) from memory_entries where memory = m.id and settled_at is null) end as open_entries,
       (select session_id from sessions where id = m.session) as source_session_id
from memories m;

-- What is seen from a repository and a machine; from the repository `all`, everything.
create function memories_from(repo text, machine text) returns setof memory_view stable language sql as $$
    select * from memory_view
    where $1 = 'all' or (repo_hash is null or repo_hash = $1) and (machine_tag is null or machine_tag = $2)
$$;
