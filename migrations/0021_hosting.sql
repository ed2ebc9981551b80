-- Agents that the server runs. What they say and do is in the archive, as the source hosted/<id>.

create table hosted_agents (
    id text primary key,
    agent text not null,
    -- No foreign key: the session is stored from its first message on, and in an ignored folder never.
    session_id text not null,
    -- The agent's own name for its session.
    own_session text not null,
    recorded boolean not null,
    -- Empty for the agent's usual one.
    command text[] not null,
    -- The PATH that it last ran with. The rest of its environment is never stored.
    path text not null,
    cwd text not null,
    worktree jsonb,
    role text not null,
    -- It was started with more than is stored here, and cannot be resumed without that.
    has_extras boolean not null,
    state text not null,
    reason text,
    can_load boolean not null,
    -- What the agent offers, and what its user chose.
    settings jsonb not null,
    chosen jsonb not null,
    -- The length of its feed.
    items integer not null,
    started_at timestamptz not null,
    changed_at timestamptz not null
);

create table hosted_messages (
    agent text not null references hosted_agents on delete cascade,
    id text not null,
    place bigint generated always as identity,
    -- The archive's, so that a message in a restored backup is not delivered a second time.
    epoch text not null,
    -- Only while it is queued, and only if the session is recorded.
    text text,
    queued boolean not null,
    -- How its turn ended.
    ended text,
    primary key (agent, id)
);

-- An agent's row outlives its deleted session only for the sake of a process or a worktree, and then quotes nothing.
create function forget_hosted_session() returns trigger language plpgsql as $$
begin
    delete from hosted_agents
    where replace(session_id, '-', '') = new.session_key and worktree is null
      and state not in ('starting', 'working', 'waiting', 'idle');
    with kept as (
        update hosted_agents set recorded = false, reason = null where replace(session_id, '-', '') = new.session_key
        returning id
    )
    update hosted_messages set text = null where agent in (select id from kept);
    return null;
end
$$;

create trigger forget_hosted_session after insert on tombstones for each row execute function forget_hosted_session();
