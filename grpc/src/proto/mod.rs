//! The messages of `apache.rocketmq.v2`, with the fields that Apogee uses. Numbers are what counts
//! on the wire, so the names are ours, and a `oneof` is a set of optional fields.

/// Each field has its number, and prost's words for its kind.
macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident {
        $($field:ident: $type:ident $(<$($inner:ident),*>)? = $tag:tt ($($kind:tt)*),)*
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name {
            $(#[prost($($kind)*, tag = $tag)] pub $field: $type $(<$($inner),*>)?,)*
        }
    )*};
}

mod calls;
mod enums;
mod parts;

pub use calls::*;
pub use enums::*;
pub use parts::*;
