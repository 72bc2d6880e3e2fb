//! Keeps `openraft` out of the log: it narrates every step, and warns of each missed heartbeat.

use tracing::{
    Dispatch, Event, Metadata, Subscriber, dispatcher, level_filters::LevelFilter, span,
};

/// The caller's log, with `openraft`'s events only if it takes the level `trace`.
pub fn without_raft() -> Dispatch {
    let log = dispatcher::get_default(Dispatch::clone);
    Dispatch::new(Quiet { log, level: LevelFilter::current() })
}

struct Quiet {
    log: Dispatch,
    level: LevelFilter,
}

impl Subscriber for Quiet {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event()
            && (self.level == LevelFilter::TRACE || !metadata.target().starts_with("openraft"))
            && self.log.enabled(metadata)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level)
    }

    fn event(&self, event: &Event<'_>) {
        self.log.event(event);
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
