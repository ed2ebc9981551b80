-- What people and models say about a session, and the session as the API shows it.

create table annotations (
    session integer primary key references sessions on delete cascade,
    title text,
    generated_title text,
    -- What the session achieved, in a model's words.
    outcome text,
    starred boolean not null default false,
    tags text[] not null default '{}',
    note text
);

-- A model's summary of a turn.
create table turn_summaries (
    session integer not null references sessions on delete cascade,
    turn integer not null,
    prose text not null,
    primary key (session, turn)
);

-- What a session is grouped under, in a form that the `repo` filter takes: its repository, or else its folder.
create function project_of(s sessions) returns text immutable
return coalesce(case when starts_with(s.repo_owner, 'local~') then 'local~' else s.repo_owner end || '/' || s.repo_name, s.cwd);

create view session_view as
select s.id, s.key, s.session_id, s.vendor, s.machine, s.listed,
       coalesce(a.title, s.renamed, s.agent_title, a.generated_title, s.first_prompt, s.first_command, 'Untitled') as title,
       s.active_until > now() as active,
       case
           when s.active_until <= now() then 'ended'
           when s.activity = 'working' and greatest(s.last_activity_at, s.activity_at) < now() - interval '1 hour' then 'idle'
           else s.activity
       end as activity,
       coalesce(s.started_at, s.active_until) as started_at,
       coalesce(s.last_activity_at, s.active_until) as last_activity_at,
       s.ended_at, s.cwd, s.root, s.repo_hash, s.repo_owner, s.repo_name, s.branch, s.model, s.last_prompt,
       coalesce(s.forked_from, (select o.session_id from sessions o where o.id = s.origin)) as forked_from,
       s.turn_count, s.event_count, s.tool_count, s.error_count, s.subagent_count,
       coalesce(p.input_tokens, 0) as input_tokens, coalesce(p.cache_read_tokens, 0) as cache_read_tokens,
       coalesce(p.cache_write_tokens, 0) as cache_write_tokens, coalesce(p.output_tokens, 0) as output_tokens,
       coalesce(p.calls, 0) as calls, coalesce(p.unpriced_calls, 0) as unpriced_calls,
       case when p.calls > p.unpriced_calls then p.cost end as cost_usd,
       coalesce(a.starred, false) as starred, coalesce(a.tags, '{}') as tags
from sessions s
left join annotations a on a.session = s.id
left join session_spend p on p.session = s.id;
