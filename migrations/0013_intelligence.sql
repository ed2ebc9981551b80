-- kcap's own calls to a model. Its settings and key are in a file, so that no backup holds them.

-- A row is written before its call, with an estimate, so that neither a crash nor parallel calls get past the budget.
create table model_calls (
    id bigint generated always as identity primary key,
    at timestamptz not null default now(),
    purpose text not null,
    model text not null,
    input_tokens bigint not null,
    cache_read_tokens bigint not null default 0,
    cache_write_tokens bigint not null default 0,
    output_tokens bigint not null,
    -- Billionths of a dollar; null if the model has no price.
    cost bigint
);
create index on model_calls (at);

-- Answers that were paid for, by a digest of their request.
create table model_answers (
    request bytea primary key,
    session integer references sessions on delete cascade,
    at timestamptz not null default now(),
    model text not null,
    answer jsonb not null
);
create index on model_answers (session);
create index on model_answers (at);

-- How far each session's title and summaries have got.
create table descriptions (
    session integer primary key references sessions on delete cascade,
    -- The session's number of events when they were last complete.
    event_count integer not null default 0,
    -- The turn that the next call starts at.
    next_turn integer not null default 0,
    -- False where only a title was asked for.
    summarised boolean not null default false,
    failures integer not null default 0,
    not_before timestamptz
);

-- The queue. Sessions that were last active before `summaries_since` want a title at most.
create function descriptions_due(summaries_since timestamptz)
returns table (session integer, event_count integer, next_turn integer, wants_summaries boolean, failures integer,
               due_at timestamptz, last_activity_at timestamptz)
stable language sql as $$
    select s.id, s.event_count, coalesce(d.next_turn, 0), s.last_activity_at >= summaries_since, coalesce(d.failures, 0),
           greatest(least(s.active_until, s.last_activity_at + interval '5 minutes'), d.not_before), s.last_activity_at
    from sessions s
    left join descriptions d on d.session = s.id
    left join annotations a on a.session = s.id
    where s.listed and s.projection > 0 and s.turn_count > 0 and coalesce(d.failures, 0) < 3
      and case when s.last_activity_at >= summaries_since then not coalesce(d.summarised and d.event_count = s.event_count, false)
               else coalesce(a.title, s.renamed, s.agent_title, a.generated_title) is null end
$$;
