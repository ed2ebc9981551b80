-- How far each kind of background work has followed the change log.
create table followers (
    name text primary key,
    cursor text not null
);

-- Lets this transaction commit without waiting for the disk: for rows that can be derived again. Commits reach the disk in
-- order, so a follower's cursor never outlives what it derived.
create function unhurried() returns boolean volatile return set_config('synchronous_commit', 'off', true) is not null;
