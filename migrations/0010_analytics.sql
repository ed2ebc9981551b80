-- The views that analytics queries may read. Every view named v_an_* with a repo_hash column is one of them, and its
-- comments are its documentation. A view with a session_id column can also be limited to a folder.

create view v_an_sessions as
select s.session_id, s.repo_hash,
       case when starts_with(s.repo_owner, 'local~') then 'local~' else s.repo_owner end || '/' || s.repo_name as repo,
       'me'::text as user_id, s.vendor, s.title, case when s.active then 'active' else 'ended' end as status, s.model,
       s.branch, s.cwd, s.started_at, s.last_activity_at, s.ended_at,
       round(extract(epoch from s.last_activity_at - s.started_at) / 60, 1) as duration_min,
       s.turn_count, s.tool_count, s.error_count, s.subagent_count,
       s.input_tokens, s.cache_read_tokens, s.cache_write_tokens, s.output_tokens,
       trim_scale(s.cost_usd * 1e-9) as cost_usd, s.unpriced_calls, s.forked_from, s.starred, s.tags
from session_view s where s.listed;
comment on view v_an_sessions is 'One row per session, its subagents included.';
comment on column v_an_sessions.vendor is 'claude, codex, ...';
comment on column v_an_sessions.status is 'active or ended';
comment on column v_an_sessions.model is 'the latest';
comment on column v_an_sessions.duration_min is 'first to last event, idle time included';

-- A call's result is looked up only by a query that asks for one of its columns.
create view v_an_session_steps as
select s.session_id, s.repo_hash, t.agent_id, e.seq as event_index, e.turn as turn_index, e.at as occurred_at, e.kind,
       e.tool as tool_name, e.action, e.label as summary,
       e.is_error or exists (select from events r where r.thread = e.thread and r.invocation = e.seq and r.is_error) as is_error,
       case when e.kind = 'tool_invocation' then (
           select duration_ms from events r where r.thread = e.thread and r.key = ~e.key and r.kind = 'tool_result' limit 1
       ) end as latency_ms
from sessions s
join threads t on t.session = s.id
join events e on e.thread = t.id and e.kind <> 'tool_result'
where s.listed;
comment on view v_an_session_steps is 'One row per message or tool call. A fork repeats the steps that it copied.';
comment on column v_an_session_steps.agent_id is 'null in the main thread';
comment on column v_an_session_steps.kind is 'user_message, assistant_message, thinking, tool_invocation, compaction, interrupt, error, ...';
comment on column v_an_session_steps.action is 'shell, read, edit, search, web, subagent, mcp, plan, ask or other';
comment on column v_an_session_steps.summary is 'the start of the message, command or path';

create view v_an_tool_usage as
select session_id, repo_hash, tool_name, action, count(*) as calls, count(*) filter (where is_error) as errors,
       sum(latency_ms)::bigint as total_latency_ms
from v_an_session_steps where kind = 'tool_invocation'
group by session_id, repo_hash, tool_name, action;
comment on view v_an_tool_usage is 'One row per session and tool.';

create view v_an_usage as
select s.session_id, s.repo_hash, s.vendor, u.model, nullif(u.branch, '') as branch, u.slot as used_at, u.calls,
       u.input_tokens, u.cache_read_tokens, u.cache_write_tokens, u.output_tokens,
       case when u.calls > u.unpriced_calls then trim_scale(u.cost * 1e-9) end as cost_usd, u.unpriced_calls
from usage_slots u join sessions s on s.id = u.session where u.calls > 0;
comment on view v_an_usage is 'Model calls summed by session, model, branch and quarter of an hour. Use it for spend over time.';

create view v_an_cost as
select session_id, repo_hash, vendor, model, sum(calls)::bigint as calls, sum(input_tokens)::bigint as input_tokens,
       sum(cache_read_tokens)::bigint as cache_read_tokens, sum(cache_write_tokens)::bigint as cache_write_tokens,
       sum(output_tokens)::bigint as output_tokens, trim_scale(sum(cost_usd)) as cost_usd,
       sum(unpriced_calls)::bigint as unpriced_calls
from v_an_usage group by session_id, repo_hash, vendor, model;
comment on view v_an_cost is 'One row per session and model.';

create view v_an_file_edits as
select s.session_id, s.repo_hash, d.at as edited_at, d.path, d.kind, d.lines_added, d.lines_removed
from applied_edits d join sessions s on s.id = d.session;
comment on view v_an_file_edits is 'One row per change that an editing tool made to a file.';
comment on column v_an_file_edits.kind is 'write, edit or delete';

create view v_an_plan_tasks as
select s.session_id, s.repo_hash, p.plan_id, f.source, t.task_id, t.ordinal, t.title, t.status, p.updated_at
from plan_view p
join plans f on f.id = p.tasks_from
join plan_tasks t on t.plan = f.id and t.ordinal is not null
join sessions s on s.id = t.session
where not p.is_superseded;
comment on view v_an_plan_tasks is 'One row per task of a plan, under the session that wrote it.';
comment on column v_an_plan_tasks.status is 'pending, in_progress, completed, skipped or blocked';

create view v_an_repositories as
select repo_hash, min(repo_owner) as owner, min(repo_name) as repo_name, count(*) as sessions,
       min(started_at) as first_session_at, max(last_activity_at) as last_session_at
from sessions where listed and repo_hash is not null group by repo_hash;
comment on view v_an_repositories is 'One row per repository.';

create view v_an_users as select 'me'::text as user_id, 'me'::text as username, 'me'::text as display_name;
comment on view v_an_users is 'The one user.';
