-- How much of each plan's allowance is used, as its agent last reported it.

create table plan_limits (
    vendor text not null,
    account text not null,
    period text not null,
    label text not null,
    used_percent double precision not null,
    resets_at timestamptz not null,
    seen_at timestamptz not null default now(),
    primary key (vendor, account, period)
);
