-- Model calls, and their sums by quarter of an hour and by session, which triggers keep exact.

create table calls (
    key bigint not null,
    -- Equal for a call and its copies in forks. One of them is billed.
    identity bigint not null,
    at timestamptz not null,
    input_tokens bigint not null,
    cache_read_tokens bigint not null,
    cache_write_tokens bigint not null,
    cache_write_1h_tokens bigint not null,
    output_tokens bigint not null,
    -- Billionths of a dollar; null if the model has no price.
    cost bigint,
    thread integer not null,
    session integer not null,
    turn integer not null,
    web_searches integer not null,
    fast boolean not null,
    summed boolean not null,
    copied boolean not null,
    billed boolean not null,
    model text not null,
    branch text not null,
    primary key (thread, key)
);
create index on calls (identity);

-- Every time zone's days begin on a quarter of an hour.
create function slot_of(at timestamptz) returns timestamptz immutable parallel safe
return date_bin('15 minutes', at, timestamptz '2000-01-01 00:00:00+00');

create table spend (
    input_tokens bigint not null,
    cache_read_tokens bigint not null,
    cache_write_tokens bigint not null,
    output_tokens bigint not null,
    calls bigint not null,
    unpriced_calls bigint not null,
    cost bigint not null
);

create table usage_slots (
    like spend,
    slot timestamptz not null,
    session integer not null,
    model text not null,
    branch text not null,
    primary key (session, slot, model, branch)
) with (fillfactor = 90);
create index on usage_slots (slot);

create table session_spend (like spend, session integer primary key) with (fillfactor = 80);

drop table spend;

-- Adds the billed calls among `changed` to the sums, or with an argument of -1 takes them off.
create function sum_calls() returns trigger language plpgsql as $$
declare
    sign bigint := tg_argv[0];
begin
    with sums as (
        select sign * sum(input_tokens) as input, sign * sum(cache_read_tokens) as cache_read,
               sign * sum(cache_write_tokens) as cache_write, sign * sum(output_tokens) as output,
               sign * count(*) as calls, sign * count(*) filter (where cost is null) as unpriced,
               sign * coalesce(sum(cost), 0) as cost, slot_of(at) as slot, session, model, branch
        from changed where billed
        group by slot, session, model, branch
    ), slots as (
        insert into usage_slots as u select * from sums
        on conflict (session, slot, model, branch) do update set
            input_tokens = u.input_tokens + excluded.input_tokens,
            cache_read_tokens = u.cache_read_tokens + excluded.cache_read_tokens,
            cache_write_tokens = u.cache_write_tokens + excluded.cache_write_tokens,
            output_tokens = u.output_tokens + excluded.output_tokens,
            calls = u.calls + excluded.calls,
            unpriced_calls = u.unpriced_calls + excluded.unpriced_calls,
            cost = u.cost + excluded.cost
    )
    insert into session_spend as u
    select sum(input), sum(cache_read), sum(cache_write), sum(output), sum(calls), sum(unpriced), sum(cost), session
    from sums group by session
    on conflict (session) do update set
        input_tokens = u.input_tokens + excluded.input_tokens,
        cache_read_tokens = u.cache_read_tokens + excluded.cache_read_tokens,
        cache_write_tokens = u.cache_write_tokens + excluded.cache_write_tokens,
        output_tokens = u.output_tokens + excluded.output_tokens,
        calls = u.calls + excluded.calls,
        unpriced_calls = u.unpriced_calls + excluded.unpriced_calls,
        cost = u.cost + excluded.cost;
    return null;
end $$;

create trigger add_inserted after insert on calls referencing new table as changed execute function sum_calls('1');
create trigger add_updated after update on calls referencing new table as changed execute function sum_calls('1');
create trigger take_updated after update on calls referencing old table as changed execute function sum_calls('-1');
create trigger take_deleted after delete on calls referencing old table as changed execute function sum_calls('-1');

-- The sums for exactly one period: whole slots as stored, and the two at its ends from their calls.
create function usage_between(since timestamptz, until timestamptz) returns setof usage_slots stable language sql as $$
    select * from usage_slots where slot > slot_of(since) and slot < slot_of(until)
    union all
    select c.input_tokens, c.cache_read_tokens, c.cache_write_tokens, c.output_tokens, 1, (c.cost is null)::int,
           coalesce(c.cost, 0), slot_of(c.at), c.session, c.model, c.branch
    from threads t, lateral (select * from calls where thread = t.id offset 0) c
    where t.session = any(array(select session from usage_slots where slot in (slot_of(since), slot_of(until))))
      and c.billed and c.at >= since and c.at < until and slot_of(c.at) in (slot_of(since), slot_of(until))
$$;
