-- Commits, branches and pull requests, and the turns that worked on them.

-- Few commands write a file or make a commit, so these two cost an import next to nothing.
create view writing_commands as
select * from events where kind = 'tool_invocation' and action = 'shell' and (label like '%>%' or label like '%tee %');
create index on events (thread, seq) where kind = 'tool_invocation' and action = 'shell' and (label like '%>%' or label like '%tee %');

-- A label that was cut short may go on to any of these.
create view committing_commands as
select * from events where kind = 'tool_invocation' and action = 'shell'
    and label ~ 'git (.* )?(add|commit|push|cherry-pick|revert)|gh pr create|glab mr create|…$';
create index on events (thread, seq) where kind = 'tool_invocation' and action = 'shell'
    and label ~ 'git (.* )?(add|commit|push|cherry-pick|revert)|gh pr create|glab mr create|…$';

-- Derived: what each of those commands reported. One that made nothing has a row too, so that it is read once.
create table git_reports (
    session integer not null,
    thread integer not null references threads on delete cascade,
    event_index integer not null,
    part integer not null,
    agent_id text,
    turn_index integer not null,
    at timestamptz not null,
    branch text,
    sha text,
    pull_number integer,
    url text,
    -- A commit's subject, or a pull request's title.
    subject text,
    -- For a pull request whose command names no branch: that of its turn.
    turn_branch text,
    primary key (thread, event_index, part)
);
create index on git_reports (pull_number) where pull_number is not null;
create index on git_reports (session, turn_index) where sha is not null or pull_number is not null;

-- What `gh`, `glab` or the stock client said.
create table pull_requests (
    repo_hash text not null,
    number integer not null,
    url text,
    title text,
    branch text,
    base text,
    state text,
    closed_at timestamptz,
    primary key (repo_hash, number)
);

-- An edit's path in full. A relative one is from its session's folder.
create function whole_path(cwd text, recorded_cwd text, path text) returns text immutable
return case
    when not starts_with(path, '/') then coalesce(cwd || '/', '') || path
    -- `kcap remap` has moved the folder since.
    when starts_with(path, recorded_cwd || '/') then cwd || substr(path, length(recorded_cwd) + 1)
    else path
end;

-- What each thread did to each file, in calls that did not fail.
create view edited_paths as
select t.session, t.id as thread, d.* from threads t, lateral (
    select path, count(*) as edits, sum(lines_added) as lines_added, sum(lines_removed) as lines_removed, max(seq) as last_edit
    from edits
    where thread = t.id and seq <> all(array(select invocation from events where thread = t.id and is_error and invocation is not null))
    group by path
) d;

-- The session that a fork copied from.
create view fork_parents as
select s.id as session, coalesce((select id from sessions where key = replace(s.forked_from, '-', '')), s.origin) as parent
from sessions s;

-- Events that their session did itself, and did not copy from the one that it was forked from.
create function is_original(of_session integer, of_key bigint) returns boolean stable language sql as $$
    select not exists (
        select from fork_parents f join threads t on t.session = f.parent join events e on e.thread = t.id and e.key = of_key
        where f.session = of_session
    )
$$;

create function is_trunk(branch text) returns boolean immutable
return coalesce(branch, 'HEAD') in ('main', 'master', 'trunk', 'develop', 'HEAD');

-- Each turn, its subagents' calls included, under one branch: the one that it committed to, else the one that it ran
-- on. Work often starts on the trunk, and then belongs to the branch of the session's next commit.
create view branch_turns as
select s.id as session, s.repo_hash, w.turn, coalesce(w.at, s.last_activity_at) as at,
       case when later.turn_index = w.turn or is_trunk(coalesce(w.branch, s.branch))
            then coalesce(later.branch, w.branch, s.branch) else coalesce(w.branch, s.branch) end as branch,
       w.input_tokens, w.cache_read_tokens, w.cache_write_tokens, w.output_tokens, w.calls, w.unpriced_calls, w.cost
from sessions s
cross join lateral (
    select turn, max(at) as at, (array_agg(branch order by at desc) filter (where branch <> ''))[1] as branch,
           sum(input_tokens)::bigint as input_tokens, sum(cache_read_tokens)::bigint as cache_read_tokens,
           sum(cache_write_tokens)::bigint as cache_write_tokens, sum(output_tokens)::bigint as output_tokens,
           count(billed) as calls, count(billed) - count(cost) as unpriced_calls, sum(cost)::bigint as cost
    from (
        select coalesce(t.turn, c.turn) as turn, c.at, c.branch, c.input_tokens, c.cache_read_tokens, c.cache_write_tokens,
               c.output_tokens, c.billed, c.cost
        from (
            select id, null::integer as turn from threads where session = s.id and agent_id is null
            union all select thread, turn_index from subagents where session = s.id
        ) t, lateral (select * from calls where thread = t.id and billed offset 0) c
        -- Some agents record no usage.
        union all select n, null, null, 0, 0, 0, 0, null, null from generate_series(0, s.turn_count - 1) n where s.model is null
    ) c group by turn
) w
left join lateral (
    select turn_index, branch from git_reports
    where session = s.id and turn_index >= w.turn and (sha is not null or pull_number is not null) and branch is not null
    order by turn_index, at desc limit 1
) later on true
where s.listed;

-- Every pull request that is known, from a forge or from the command that opened it.
create view known_pulls as
select repo_hash, number, coalesce(p.url, o.url) as url, coalesce(p.title, o.subject) as title,
       coalesce(p.branch, o.branch, o.turn_branch) as branch, p.base, p.state, p.closed_at, o.session as opened_by,
       o.turn_index as opened_in
from (
    select repo_hash, number from pull_requests
    union select s.repo_hash, r.pull_number from git_reports r join sessions s on s.id = r.session where r.pull_number is not null
) k
left join pull_requests p using (repo_hash, number)
left join lateral (
    select r.* from git_reports r join sessions s on s.id = r.session
    where r.pull_number = k.number and s.repo_hash is not distinct from k.repo_hash order by r.at limit 1
) o on true;

-- The sessions that may have turns on a branch.
create view branch_sessions as
select id as session, branch from sessions
union all select session, branch from usage_slots
union all select session, branch from git_reports where sha is not null or pull_number is not null;

-- A pull request's turns: those on its branch until it closed, unless an earlier one from that branch has them, and the
-- turn that opened it.
create view pull_turns as
select p.repo_hash, p.number, t.session, t.turn, t.at, t.input_tokens, t.cache_read_tokens, t.cache_write_tokens,
       t.output_tokens, t.calls, t.unpriced_calls, t.cost
from known_pulls p
cross join lateral (
    select session from branch_sessions where branch = p.branch and not is_trunk(p.branch) union select p.opened_by
) c
cross join lateral (select * from branch_turns where session = c.session and repo_hash = p.repo_hash offset 0) t
where t.session = p.opened_by and t.turn = p.opened_in
   or t.branch = p.branch and not is_trunk(p.branch) and t.at <= coalesce(p.closed_at, 'infinity')
      and not exists (
          select from pull_requests e
          where e.repo_hash = p.repo_hash and e.branch = p.branch and e.number < p.number and e.closed_at >= t.at
      );

create view v_an_prs as
select p.repo_hash, p.number as pr_number, p.title, p.url, p.branch, p.state, t.session_count, t.turn_count,
       t.first_session_at, t.last_session_at, t.cost_usd
from known_pulls p
join (
    select repo_hash, number, count(distinct session) as session_count, count(*) as turn_count, min(at) as first_session_at,
           max(at) as last_session_at, trim_scale(sum(cost) * 1e-9) as cost_usd
    from pull_turns group by repo_hash, number
) t using (repo_hash, number);
comment on view v_an_prs is 'One row per pull request, with the cost of the turns that worked on it.';
comment on column v_an_prs.state is 'open, merged or closed; null until gh or glab was asked';

create view v_an_commits as
select s.session_id, s.repo_hash, r.sha, r.branch, r.subject, r.turn_index, r.at as committed_at
from git_reports r join sessions s on s.id = r.session where r.sha is not null;
comment on view v_an_commits is 'One row per commit that an agent made.';
