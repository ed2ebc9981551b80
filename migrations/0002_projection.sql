-- What is derived from the archive. Rows are narrow: an event's text is read from the record that it cites.

create table threads (
    id integer primary key,
    session integer not null references sessions on delete cascade,
    -- Null for the main thread.
    agent_id text,
    agent_type text,
    description text,
    parent_agent_id text,
    -- The key of the tool invocation that started it.
    started_by bigint,
    started_at timestamptz,
    model text,
    branch text,
    next_event integer not null,
    prompts integer not null,
    -- All its calls are also in other threads, so its next one may change which of them is the original.
    unsettled boolean not null default false
) with (fillfactor = 80);
create index on threads (session);

create table events (
    key bigint not null,
    at timestamptz not null,
    thread integer not null,
    seq integer not null,
    turn integer not null,
    source integer not null,
    record integer not null,
    part smallint not null,
    is_error boolean not null,
    -- On a result: its invocation, and the time since.
    invocation integer,
    duration_ms bigint,
    kind text not null,
    tool text,
    action text,
    -- The start of a message, or an invocation's target, on one line.
    label text,
    spill text,
    -- Further (record << 16 | part) of the same source, whose text follows.
    more bigint[],
    primary key (thread, seq)
);
create index on events (thread, key);
create index on events (thread, turn) where kind = 'user_message';
create index on events (thread, seq) where is_error;
create index on events (thread, invocation) where is_error;
create index on events (thread) where spill is not null;

-- One turn's events, found by the prompts at its ends. A subagent has none, so its whole thread is looked through.
create function events_of_turn(of_thread integer, of_turn integer) returns setof events stable language sql as $$
    select * from events
    where thread = of_thread and turn = of_turn
      and seq >= coalesce((select min(seq) from events where thread = of_thread and kind = 'user_message' and turn = of_turn and turn > 0), 0)
      and seq < coalesce((select seq from events where thread = of_thread and kind = 'user_message' and turn > of_turn order by turn limit 1), 1 << 30)
$$;

create table edits (
    thread integer not null,
    seq integer not null,
    session integer not null,
    lines_added integer not null,
    lines_removed integer not null,
    kind text not null,
    path text not null
);
create index on edits (thread, seq);

-- Edits whose tool call did not fail. An edit's event is looked up only by a query that asks for one of its columns.
create view applied_edits as
select d.*, (select turn from events where thread = d.thread and seq = d.seq) as turn,
       (select at from events where thread = d.thread and seq = d.seq) as at
from edits d
where not exists (select from events where thread = d.thread and invocation = d.seq and is_error offset 0);

create view subagents as
select t.id as thread, t.session, t.agent_id, t.agent_type, t.description, t.model, t.parent_agent_id, t.started_at,
       t.next_event as event_count, i.seq as invocation_index,
       coalesce(
           case when t.parent_agent_id is null then i.turn end,
           (select max(e.turn) from events e where e.thread = main.id and e.kind = 'user_message' and e.at <= t.started_at),
           0
       ) as turn_index
from threads t
left join threads main on main.session = t.session and main.agent_id is null
left join threads parent on parent.session = t.session and parent.agent_id is not distinct from t.parent_agent_id
left join events i on i.thread = parent.id and i.key = t.started_by
where t.agent_id is not null and t.next_event > 0;

create table unread (
    source integer not null references sources on delete cascade,
    reason text not null,
    count integer not null,
    first_record integer not null,
    primary key (source, reason)
);
