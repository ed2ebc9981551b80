-- A model's judgements of sessions. Runs that have not finished are the judge's queue.

create table eval_runs (
    id text primary key default gen_random_uuid()::text,
    session integer not null references sessions on delete cascade,
    started_at timestamptz not null default clock_timestamp(),
    finished_at timestamptz,
    request jsonb not null,
    -- As they were worded when the run began.
    questions jsonb not null,
    model text not null,
    -- The session's number of events when the run began.
    event_count integer not null,
    -- False where another client did the judging.
    verified boolean not null default true,
    -- The other sessions that the judge read.
    earlier integer[] not null default '{}',
    retrospective jsonb,
    retrospective_spend jsonb
);
create index on eval_runs (session, started_at);
create unique index on eval_runs (session) where finished_at is null;

-- Each is written as it arrives, so a run that is cut short carries on from here.
create table eval_answers (
    run text not null references eval_runs on delete cascade,
    question text not null,
    category text not null,
    -- Null if the question failed.
    outcome text,
    score integer check (score between 1 and 5),
    answer jsonb not null,
    primary key (run, question),
    check ((score is not null) = (outcome is not distinct from 'assessed'))
);

create view eval_run_view as
select r.*, a.mean_score, coalesce(a.failed, 0) as failed_questions, coalesce(a.assessed, 0) as assessed_questions
from eval_runs r, lateral (
    select round(avg(mean), 2)::float8 as mean_score, sum(failed)::bigint as failed, sum(assessed)::bigint as assessed
    from (
        select avg(score) as mean, count(*) - count(outcome) as failed, count(score) as assessed
        from eval_answers where run = r.id group by category
    ) c
) a;

-- Each question's latest answer counts, so a session that was judged twice is not counted twice.
create view category_scores as
select session, category, avg(score) as score, max(finished_at) as evaluated_at
from (
    select distinct on (r.session, a.question) r.session, a.category, a.score, r.finished_at
    from eval_runs r join eval_answers a on a.run = r.id
    where r.finished_at is not null and a.outcome is not null
    order by r.session, a.question, r.finished_at desc
) latest
where score is not null
group by session, category;

create view v_an_eval_summaries as
select s.session_id, s.repo_hash, r.id as eval_run_id, r.finished_at as evaluated_at, round(r.mean_score::numeric)::int as overall_score,
       r.mean_score::numeric as mean_score, r.model as judge_model, r.assessed_questions, r.failed_questions, r.verified,
       r.finished_at = max(r.finished_at) over (partition by r.session) as is_latest
from eval_run_view r join sessions s on s.id = r.session where r.finished_at is not null;
comment on view v_an_eval_summaries is 'One row per finished eval. Filter on is_latest to count each session once.';
comment on column v_an_eval_summaries.overall_score is '1 to 5; null if no question was assessed';
comment on column v_an_eval_summaries.verified is 'false if another client judged, and its evidence was not checked';

create view v_an_eval_scores as
select r.session_id, r.repo_hash, r.eval_run_id, r.evaluated_at, r.judge_model, r.is_latest, a.category, a.question as question_id,
       coalesce(a.outcome, 'failed') as outcome, a.score, a.answer->>'verdict' as verdict
from v_an_eval_summaries r join eval_answers a on a.run = r.eval_run_id;
comment on view v_an_eval_scores is 'One row per question of a finished eval.';
comment on column v_an_eval_scores.category is 'safety, plan_adherence, quality, efficiency or custom';
comment on column v_an_eval_scores.outcome is 'assessed, insufficient_evidence, not_applicable or failed';
comment on column v_an_eval_scores.score is '1 to 5; null unless assessed';
