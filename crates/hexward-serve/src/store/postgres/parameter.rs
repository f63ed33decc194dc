//! The values that a statement takes. Each names its own type, so that the statement need not be prepared first.

use tokio_postgres::types::{ToSql, Type};

pub(super) type Parameters<'a> = &'a [&'a (dyn Parameter + Sync)];

pub(super) trait Parameter {
    fn typed(&self) -> (&(dyn ToSql + Sync), Type);
}

macro_rules! parameters {
    ($($rust:ty => $sql:ident,)*) => {
        $(parameters!($rust, $sql); parameters!(Option<$rust>, $sql);)*
    };
    ($rust:ty, $sql:ident) => {
        impl Parameter for $rust {
            fn typed(&self) -> (&(dyn ToSql + Sync), Type) {
                (self, Type::$sql)
            }
        }
    };
}

parameters! {
    &str => TEXT,
    String => TEXT,
    bool => BOOL,
    i32 => INT4,
    i64 => INT8,
    f64 => FLOAT8,
    Vec<u8> => BYTEA,
    Vec<i64> => INT8_ARRAY,
    Vec<&str> => TEXT_ARRAY,
    Vec<String> => TEXT_ARRAY,
}
