-- Work that outlives a session: work items, loose ends, handoffs, and what to do next.

create function short_id() returns text volatile return left(md5(gen_random_uuid()::text), 12);

create table work_items (
    id integer generated always as identity primary key,
    work_item_id text not null unique default short_id(),
    parent integer references work_items on delete set null,
    -- The ids of the items that were merged into this one.
    former_ids text[] not null default '{}',
    -- When a person last marked it done, and when it was last said to be unfinished.
    done_at timestamptz,
    reopened_at timestamptz
);
create index on work_items (parent);

-- An item's names elsewhere: `ABC-12`, `owner/repo#12` for an issue, or `owner/repo!12` for a pull request.
create table work_keys (
    key text collate "C" primary key,
    item integer not null references work_items on delete cascade,
    -- Of a pull request.
    repo_hash text,
    number integer
);
create index on work_keys (item);

-- An item's texts are kept here, so that they go with the session that wrote them.
create table work_links (
    item integer not null references work_items on delete cascade,
    session integer not null references sessions on delete cascade,
    source text not null,
    at timestamptz not null default clock_timestamp(),
    -- The row stays, so that nothing attaches the session again by itself.
    is_detached boolean not null default false,
    title text,
    -- Why the session said that the item is unfinished.
    unfinished text,
    primary key (item, session)
);
create index on work_links (session);
create index on work_links (item) where unfinished is not null;

create function drop_abandoned_item() returns trigger language plpgsql as $$
begin
    delete from work_items i where id = old.item and not exists (select from work_links where item = i.id);
    return null;
end $$;
create trigger drop_abandoned_item after delete on work_links for each row execute function drop_abandoned_item();

create table work_blocks (
    blocker integer not null references work_items on delete cascade,
    blocked integer not null references work_items on delete cascade,
    primary key (blocker, blocked)
);
create index on work_blocks (blocked);

-- An item is done once a person says so or its pull requests are through, until someone says that it is not.
create view work_item_view as
select i.id, i.work_item_id, i.parent,
       coalesce((select title from work_links where item = i.id and title is not null order by at limit 1), k.keys[1], 'Untitled') as label,
       coalesce(k.keys, '{}') as keys,
       coalesce(greatest(i.done_at, k.merged_at) > coalesce(i.reopened_at, '-infinity'), false) as is_done,
       i.reopened_at
from work_items i
cross join lateral (
    select array_agg(k.key order by k.number is not null, k.key) as keys,
           case when bool_and(k.number is null or p.closed_at is not null) then max(p.closed_at) filter (where p.state = 'merged') end as merged_at
    from work_keys k left join pull_requests p using (repo_hash, number) where k.item = i.id
) k;

create table loose_ends (
    id integer generated always as identity primary key,
    loose_end_id text not null unique default short_id(),
    text text not null,
    subject text,
    item integer references work_items on delete set null,
    closed_at timestamptz,
    claimed_by integer references sessions on delete set null,
    claim_id text,
    claimed_at timestamptz
);
create index on loose_ends (item);
create index on loose_ends (claimed_by);
create index on loose_ends (id) where closed_at is null;

-- Each session that declared a loose end.
create table loose_end_sightings (
    loose_end integer not null references loose_ends on delete cascade,
    session integer not null references sessions on delete cascade,
    at timestamptz not null default clock_timestamp(),
    primary key (loose_end, session)
);
create index on loose_end_sightings (session);

create function drop_abandoned_loose_end() returns trigger language plpgsql as $$
begin
    delete from loose_ends e where id = old.loose_end and not exists (select from loose_end_sightings where loose_end = e.id);
    return null;
end $$;
create trigger drop_abandoned_loose_end after delete on loose_end_sightings for each row execute function drop_abandoned_loose_end();

-- A claim lapses when its session has been silent for a day, or a crash would hide the work for good.
create view loose_end_view as
select e.id, e.loose_end_id, e.text, e.subject, e.item, e.closed_at, last.session, last.at as declared_at,
       holder.id as holder, holder.session_id as claimed_by, case when holder.id is not null then e.claim_id end as claim_id
from loose_ends e
cross join lateral (select session, at from loose_end_sightings where loose_end = e.id order by at desc limit 1) last
left join sessions holder on holder.id = e.claimed_by and greatest(e.claimed_at, holder.last_activity_at) > now() - interval '1 day';

create table continuations (
    session integer not null references sessions on delete cascade,
    previous integer not null references sessions on delete cascade,
    at timestamptz not null default now(),
    primary key (session, previous),
    check (session <> previous)
);
create index on continuations (previous);

-- A brief that was written, and whose ticket no session has yet begun with.
create table handoffs (
    ticket text primary key default short_id(),
    previous integer not null references sessions on delete cascade,
    at timestamptz not null default now()
);

create table dismissals (
    target_key text primary key,
    session integer not null references sessions on delete cascade,
    at timestamptz not null default now(),
    reason text
);

-- All that could be worked on next, dismissed or not.
create view next_work as
select 'waiting_session' as kind, 'session:' || s.session_id as target_key, s.id as session, s.activity_at as since,
       null::text as title, s.last_prompt as evidence, null::integer as item, null::bigint as open_tasks
from sessions s
where s.activity = 'waiting' and s.active_until > now() and s.listed
  and not exists (select from continuations c where c.previous = s.id and c.at >= s.activity_at)
union all
select 'plan', 'plan:' || p.plan_id, w.session, w.wrote_at,
       coalesce(
           (select title from plan_documents where plan = p.documents_from order by kind <> 'plan', declared_at desc limit 1),
           (select title from session_view where id = (select session from plan_sessions where plan = p.id order by wrote_at limit 1))
       ),
       t.next, (select id from work_items where work_item_id = p.work_item_id), t.open
from plan_sessions w
cross join lateral (select * from plan_view where id = w.plan offset 0) p
cross join lateral (
    select count(*) as open, (array_agg(title order by status <> 'in_progress', ordinal))[1] as next
    from plan_tasks where plan = p.tasks_from and ordinal is not null and status not in ('completed', 'skipped')
) t
-- Agents leave their own task lists half ticked all the time, so those count for two weeks only.
where (w.wrote_at > now() - interval '14 days' or w.plan in (select id from plans where read_from is null))
  and w.wrote_at = p.updated_at and not p.is_superseded and t.open > 0
  and (select activity from session_view where id = w.session) not in ('working', 'waiting')
union all
select 'loose_end', 'loose_end:' || loose_end_id, session, declared_at, text, subject, item, null
from loose_end_view where closed_at is null and holder is null
union all
select 'work_item', 'work_item:' || i.work_item_id, l.session, i.reopened_at, i.label, nullif(l.unfinished, ''), i.id, null
from (select distinct on (item) * from work_links where unfinished is not null and not is_detached order by item, at desc) l
cross join lateral (select * from work_item_view where id = l.item offset 0) i
where not i.is_done;

create view v_an_work_items as
select s.session_id, s.repo_hash, i.work_item_id, i.label, i.keys[1] as issue_key, i.is_done, l.source
from work_links l join work_item_view i on i.id = l.item join sessions s on s.id = l.session where not l.is_detached;
comment on view v_an_work_items is 'One row per session and work item that it is attached to.';
comment on column v_an_work_items.source is 'declared, branch, pull_request or continued';
