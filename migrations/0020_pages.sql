-- Published pages. A page is its versions, and there is one person to answer each.

create table page_versions (
    page_id text not null,
    version integer not null,
    title text not null,
    description text,
    html text not null,
    -- What a reader sees of `html`.
    text text not null,
    published_at timestamptz not null default now(),
    -- Null if it asks nothing.
    fields jsonb,
    answers jsonb,
    answered_at timestamptz,
    -- A deadline, or when it was closed.
    closes_at timestamptz,
    words tsvector not null generated always as (
        setweight(to_tsvector('english', regexp_replace(title || ' ' || coalesce(description, ''), '[[:punct:]]', ' ', 'g')), 'A')
        || to_tsvector('english', regexp_replace(left(text, 100000), '[[:punct:]]', ' ', 'g'))
    ) stored,
    primary key (page_id, version)
);

create table page_sources (
    page_id text not null,
    version integer not null,
    session integer not null references sessions on delete cascade,
    primary key (page_id, version, session),
    foreign key (page_id, version) references page_versions on delete cascade
);
create index on page_sources (session);

-- A version may quote any session that it came out of.
create function drop_quoting_version() returns trigger language plpgsql as $$
begin
    delete from page_versions where page_id = old.page_id and version = old.version;
    return null;
end $$;
create trigger drop_quoting_version after delete on page_sources for each row execute function drop_quoting_version();

create view page_view as
select v.*, (select max(version) from page_versions where page_id = v.page_id) as latest_version,
       coalesce(v.closes_at <= now(), false) as closed,
       case when v.answers is not null then 'answered' when v.fields is null then null
            when v.closes_at <= now() then 'closed' else 'waiting' end as question
from page_versions v;
