//! What concerns a whole cluster: tenants, namespaces, policies, schemas and the other clusters.
//! No sockets, no tasks.
//!
//! | Module | Its job |
//! |---|---|
//! | `catalog` | What there is, and the rules that hold between its parts |
//! | `policy`, [`units`] | The keys of a policy, and how their values are spelt |
//! | `schema` | Checking bodies against a schema, and a schema against its forerunners |
//! | `remote` | How another cluster is reached |
//! | `entries` | The flat text in which the controller keeps it all |
//! | `file` | The TOML in which operators keep it |

mod catalog;
mod entries;
mod file;
mod policy;
mod remote;
mod schema;
pub mod units;

pub use catalog::{Catalog, CatalogError, Listing, Namespace, Origin, Setting, Tenant, Topic};
pub use entries::{Entries, Subject};
pub use file::{FileError, MAX_FILE_LEN};
pub use policy::{BacklogPolicy, Placement, Policy, PolicyError};
pub use remote::{Remote, RemoteError, Secret};
pub use schema::{Misfit, Schema, SchemaError, SchemaKind, Validator};
