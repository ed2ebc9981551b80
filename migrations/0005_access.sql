-- Tokens, and the key that signs them.

create table signing_key (
    only_row boolean primary key default true check (only_row),
    secret bytea not null
);

create table tokens (
    id text primary key,
    name text not null,
    scope text not null,
    created_at timestamptz not null default now(),
    revoked_at timestamptz
);
