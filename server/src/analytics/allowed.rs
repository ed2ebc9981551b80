//! The functions, operators and types that a statement may use. None of them reads anything but its arguments.

use sqlparser::ast::{BinaryOperator, DataType, UnaryOperator};

/// `repeat`, `lpad` and `format` are left out because one call can ask for a gigabyte.
pub(super) const FUNCTIONS: &str = "count sum avg min max bool_and bool_or every array_agg string_agg stddev stddev_pop \
    stddev_samp variance var_pop var_samp corr covar_pop covar_samp regr_slope regr_intercept regr_r2 percentile_cont \
    percentile_disc mode grouping row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value \
    nth_value coalesce nullif greatest least abs round trunc ceil ceiling floor sign sqrt power exp ln log log10 mod div \
    width_bucket lower upper initcap length char_length left right substr substring btrim ltrim rtrim replace reverse \
    split_part strpos starts_with concat concat_ws regexp_replace regexp_match regexp_like regexp_count regexp_substr \
    string_to_array array_to_string array_length array_position cardinality unnest generate_series array now current_date \
    current_timestamp date date_trunc date_part date_bin age make_date make_interval justify_interval timezone to_char \
    to_date to_timestamp";

pub(super) fn is_function(name: &str) -> bool {
    FUNCTIONS.split_whitespace().any(|allowed| allowed == name)
}

pub(super) fn is_binary(operator: &BinaryOperator) -> bool {
    const OPERATORS: &str = "+ - * / % ^ || = <> < <= > >= AND OR ~ ~* !~ !~* ~~ ~~* !~~ !~~* ^@ && @> <@";
    let written = operator.to_string();
    OPERATORS.split(' ').any(|allowed| allowed == written)
}

pub(super) fn is_unary(operator: &UnaryOperator) -> bool {
    matches!(operator, UnaryOperator::Plus | UnaryOperator::Minus | UnaryOperator::Not)
}

/// A cast to `regclass` or `xml` would look things up, and one to `char(n)` would pad.
pub(super) fn is_type(data_type: &DataType) -> bool {
    const TYPES: &str = "text,varchar,bool,boolean,smallint,int,integer,int4,int8,bigint,numeric,decimal,real,float,float4,\
        float8,double precision,date,time,timestamp,timestamptz,timestamp with time zone,timestamp without time zone,interval";
    let written = data_type.to_string().to_ascii_lowercase();
    let scalar = written.trim_suffix("[]");
    let name = scalar.trim_end_matches(|c: char| c.is_ascii_digit() || "(), ".contains(c));
    TYPES.split(',').any(|allowed| allowed == scalar || allowed == name && scalar[name.len()..].starts_with('('))
}
