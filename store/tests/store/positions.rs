//! Appended, flushed and confirmed: who moves each, and what waits for it.

use apogee_common::{LogOffset, QueueId, QueueOffset, record::Draft};
use apogee_store::{Confirmation, FlushMode, Positions, Store, WriteError};

use crate::rig::*;

fn replicated(flush: FlushMode) -> Site {
    Site::with(|options| (options.confirmation, options.flush) = (Confirmation::External, flush))
}

#[test]
fn a_reply_waits_for_what_its_mode_promises() {
    for flush in [FlushMode::Async, FlushMode::Sync] {
        for confirmation in [Confirmation::OnAppend, Confirmation::External] {
            let site = Site::with(|it| (it.flush, it.confirmation) = (flush, confirmation));
            let store = site.open();
            let end = History::begin(&store).send_many(&store, 1)[0].end;
            let is_settled = || {
                let reply = ready(&mut Box::pin(store.settled(end))).map(Result::unwrap);
                assert_eq!(reply.is_some(), store.is_settled(end));
                reply.is_some()
            };
            let is_alone = confirmation == Confirmation::OnAppend;
            let (flushed, confirmed) = (LogOffset(0), if is_alone { end } else { LogOffset(0) });
            assert_eq!(store.positions(), Positions { appended: end, flushed, confirmed });
            assert_eq!(is_settled(), is_alone && flush == FlushMode::Async);
            store.confirm(end);
            assert_eq!(is_settled(), flush == FlushMode::Async);
            store.flush().unwrap();
            assert!(is_settled());
        }
    }
}

#[test]
fn confirmation_releases_replies_in_order_and_never_goes_back_or_ahead() {
    let site = replicated(FlushMode::Sync);
    let store = site.open();
    let sent = History::begin(&store).send_many(&store, 3);
    let mut replies: Vec<_> = sent.iter().map(|it| Box::pin(store.settled(it.end))).collect();
    store.flush().unwrap();
    store.confirm(sent[1].end);
    let released: Vec<_> = replies.iter_mut().map(|it| ready(it).map(Result::unwrap)).collect();
    assert_eq!(released, [Some(()), Some(()), None]);

    store.confirm(sent[0].end);
    assert_eq!(store.positions().confirmed, sent[1].end);
    store.confirm(LogOffset(u64::MAX));
    assert_eq!(store.positions().confirmed, sent[2].end);
    ready(&mut replies[2]).unwrap().unwrap();
}

#[test]
fn no_reader_sees_a_message_before_it_is_confirmed() {
    let site = replicated(FlushMode::Async);
    let store = site.open();
    let sent = &History::begin(&store).send_many(&store, 1)[0];
    let queue = queue(&store, "orders", 0);
    let mut arrival = Box::pin(store.arrival(&queue, QueueOffset(0)));
    for (confirmed, shown) in [(sent.at, 0), (LogOffset(sent.end.0 - 1), 0), (sent.end, 1)] {
        store.confirm(confirmed);
        assert_eq!(span(&store, "orders", 0), 0..shown as u64);
        assert_eq!(store.entry(&queue, QueueOffset(0)).unwrap().iter().len(), shown);
        assert_eq!(store.message_at(sent.at).unwrap().iter().len(), shown);
        assert_eq!(find(&store, &query("orders", &sent.key)).len(), shown);
        assert_eq!(ready(&mut arrival).iter().len(), shown);
    }
}

#[test]
fn a_checkpoint_holds_only_confirmed_state() {
    let site = replicated(FlushMode::Async);
    let store = site.open();
    let mut history = History::begin(&store);
    let frozen = history.send_many(&store, 2)[1].end;
    assert!(!store.checkpoint().unwrap());
    history.commit(&store, "orders", 0, 1).unwrap();
    let end = history.send_many(&store, 2)[1].end;
    store.confirm(frozen);
    assert!(!store.checkpoint().unwrap(), "it writes the first, and freezes a second");
    drop(store);

    let store = site.open();
    assert_eq!(store.positions(), Positions { appended: end, flushed: frozen, confirmed: frozen });
    assert_eq!(span(&store, "orders", 0), 0..1);
    store.truncate(frozen).unwrap();
    history.cut(frozen);
    history.check(&store);
}

fn send_thousand(store: &Store) -> Result<LogOffset, WriteError> {
    let draft = Draft::new("orders", QueueId(0), b"", "127.0.0.1:5000".parse().unwrap());
    let queue = queue(store, "orders", 0);
    let (result, end) = store.append(|log| log.messages(&queue, &[draft; 1000], drop))?;
    result.map(|()| end)
}

/// So many that recovery cannot keep their entries in memory.
#[test]
fn a_long_unconfirmed_tail_is_bounded_and_stays_hidden_across_a_restart() {
    let mut site = replicated(FlushMode::Async);
    site.options.layout = apogee_store::Layout { segment_len: 64 << 20, ..Default::default() };
    let store = site.open();
    History::begin(&store);
    store.confirm(send_thousand(&store).unwrap());
    assert!(store.checkpoint().unwrap());
    let ends: Vec<_> = (0..400).map_while(|_| send_thousand(&store).ok()).collect();
    assert_eq!(ends.len(), 295);
    assert!(store.is_congested());
    assert!(matches!(send_thousand(&store), Err(WriteError::Overloaded)));
    drop(store);

    let store = site.open();
    let queue = queue(&store, "orders", 0);
    let mut arrival = Box::pin(store.arrival(&queue, QueueOffset(1000)));
    assert_eq!((span(&store, "orders", 0), ready(&mut arrival)), (0..1000, None));
    store.confirm(ends[294]);
    assert_eq!((span(&store, "orders", 0), ready(&mut arrival)), (0..296_000, Some(())));
}
