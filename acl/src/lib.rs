//! Access control, as RocketMQ's ACL 1.0 has it. It knows no request codes: each role says what its
//! requests [`Need`].
//!
//! | Module | Its job |
//! |---|---|
//! | `guard`, `audit` | Who calls, whether they may, and the record of that |
//! | `accounts`, `addresses`, `edit` | What `plain_acl.yml` says, and changing that for an admin |
//! | `signature`, `keyring` | Signing, as the account in `tools.yml` |
//! | `yaml`, `watch` | Reading those files, and again when they change |

mod accounts;
mod addresses;
mod audit;
mod edit;
mod guard;
mod keyring;
mod signature;
mod watch;
mod yaml;

pub use edit::{AccountChange, EditError, FileVersion};
pub use guard::{Caller, Charge, Denial, Guard, Need, Request};
pub use keyring::Keyring;
pub use signature::{Credentials, Field, NO_WHITE_LIST};
pub use yaml::FileError;
