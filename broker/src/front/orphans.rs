//! What this broker keeps though nothing refers to it: 7061 and 7062.

use std::collections::BTreeMap;

use apogee_common::{GroupName, LogOffset, QueueId, Timestamp, TopicName, durable};
use apogee_remoting::protocol::{
    orphans::{FindOrphans, Orphan, OrphanKind, Orphans},
    status,
};
use apogee_store::{Change, Progress};

use super::{
    Capabilities,
    answer::{Changed, json},
    refusal::Refused,
};

pub fn find(p: &Capabilities, request: FindOrphans, cleans: bool) -> Result<Changed, Refused> {
    let (backup, retired) = (cleans.then(Timestamp::now), request.replica.as_deref());
    let (strays, shown) =
        (p.store.strays(retired, backup)?, |path: std::path::PathBuf| path.display().to_string());
    let files =
        strays.files.into_iter().map(|(path, to)| (OrphanKind::File, shown(path), to.map(shown)));
    let objects = strays.objects.into_iter().map(|(key, to)| (OrphanKind::Object, key, to));
    let mut found = Vec::from_iter(files.chain(objects).map(|(kind, name, backup)| Orphan {
        kind,
        name,
        backup,
    }));
    let mut end = LogOffset(0);
    if p.role.is_master() && retired.is_none() {
        for (group, progress) in abandoned(p) {
            let topics = Vec::from_iter(progress.keys().map(TopicName::as_str)).join(", ");
            let name = format!("group {group} on {topics}");
            let path = backup
                .map(|at| p.store.backup_folder(at).join(format!("offsets-{}.json", found.len())));
            if let Some(path) = &path {
                let saved = serde_json::json!({ "group": group, "topics": progress }).to_string();
                let saved = durable::replace(path, saved.as_bytes());
                saved.map_err(|it| {
                    Refused::new(status::SYSTEM_ERROR, format_args!("{}: {it}", path.display()))
                })?;
                end = forget(p, group)?;
            }
            found.push(Orphan { kind: OrphanKind::Offsets, name, backup: path.map(shown) });
        }
    }
    let (replica, other_replicas) =
        (p.store.archive_id().map(Into::into), Vec::from_iter(strays.other_replicas));
    Ok((end, json(&Orphans { found, replica, other_replicas })?))
}

type ByQueue = BTreeMap<TopicName, BTreeMap<QueueId, Progress>>;

/// The progress of the groups that were deleted without it.
fn abandoned(p: &Capabilities) -> BTreeMap<GroupName, ByQueue> {
    let mut all = BTreeMap::<_, ByQueue>::new();
    for topic in p.store.topics() {
        for queue in topic.queues() {
            for group in queue.groups().into_iter().filter(|group| p.store.group(group).is_none()) {
                let progress = queue.cursor(&group, |cursor| cursor.progress.clone()).flatten();
                let queues = all.entry(group).or_default().entry(topic.name.clone()).or_default();
                queues.extend(progress.map(|progress| (queue.id(), progress)));
            }
        }
    }
    all
}

/// Unless the group has come back meanwhile.
fn forget(p: &Capabilities, group: GroupName) -> Result<LogOffset, Refused> {
    let (forgotten, end) = p.store.append(|log| {
        let is_gone = p.store.group(&group).is_none();
        log.changes(Vec::from_iter(
            is_gone.then_some(Change::DeleteGroup { group, forget_progress: true }),
        ))
    })?;
    Ok(forgotten.map(|()| end)?)
}
