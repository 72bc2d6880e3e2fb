//! The web console: pages, and a JSON API over the operations of `mqadmin`.
//!
//! It decides nobody's rights. Each request goes to the cluster signed as the person who made it.
//!
//! | Module | Its job |
//! |---|---|
//! | `server`, `site` | Connections; routes, and keeping other sites out |
//! | `sessions` | Whether to sign in, and who has |
//! | `views`, `actions` | The API's `GET`s and `POST`s, as `docs/console-api.md` has them |
//! | `reply` | Values and errors as JSON, and the pages in `assets/` |
//! | `history` | Rates and lag over time |

/// Declares a request's parameters as variables, so that they stand beside their use.
macro_rules! parameters {
    ($read:expr, { $($name:ident: $type:ty),* $(,)? }) => {
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        struct Parameters { $($name: $type),* }
        let Parameters { $($name),* } = $read?;
    };
}

mod actions;
mod history;
mod reply;
mod server;
mod sessions;
mod site;
mod views;

pub use server::{Console, ConsoleConfig, StartError};
