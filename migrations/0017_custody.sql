-- The user's own redaction rules, and the tokens of other machines.

-- Each row is a pattern, or the fingerprints of one secret. The secret itself is never stored.
create table redactions (
    id text primary key,
    created_at timestamptz not null default now(),
    pattern text,
    fingerprints jsonb not null default '[]',
    -- What is stored has yet to be searched for it.
    due boolean not null default true,
    -- When that was first done. A snapshot from before then may hold the secret.
    swept_at timestamptz
);

alter table tokens add machine boolean not null default false;
create unique index on tokens (lower(name)) where machine and revoked_at is null;
