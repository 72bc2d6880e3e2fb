//! `mqadmin` on a controller and the two replicas that it serves.

use crate::fixture::*;

const ONE_NODE: &str = "controllerDLegerGroup=trial controllerDLegerPeers=n0-127.0.0.1:0 \
                        controllerStorePath=controller";

#[test]
fn a_controller_inside_a_name_server_is_inspected_and_given_orders() {
    let folder = Folder::new();
    let keys = format!("enableControllerInNamesrv=true {ONE_NODE}");
    let both = Process::serve(&mut folder.mqnamesrv(&keys));
    let controller = eventually(|| both.addresses().get(1).cloned());
    inspect_and_switch(&folder, &Mqadmin(both.address()), &controller);
}

#[test]
fn a_controller_on_its_own_is_inspected_and_given_orders() {
    let folder = Folder::new();
    let name_server = Process::serve(&mut folder.mqnamesrv(""));
    let controller = Process::serve(&mut folder.mqcontroller(ONE_NODE));
    inspect_and_switch(&folder, &Mqadmin(name_server.address()), &controller.address());
}

fn inspect_and_switch(folder: &Folder, admin: &Mqadmin, controller: &str) {
    // No pause of a loaded machine is to pass for a fault.
    let replica = |root| {
        let keys = format!(
            "enableControllerMode=true controllerAddr={controller} storePathRootDir={root} \
             controllerHeartBeatTimeoutMills=60000 haMaxTimeSlaveNotCatchup=60000"
        );
        Process::serve(folder.mqbroker(&keys).env("NAMESRV_ADDR", &admin.0))
    };
    let in_sync = format!("getSyncStateSet -a {controller} -b broker-a");
    let first = replica("first");
    admin.comes_to_show(&in_sync, &["#MasterBrokerId 1"]);
    let second = replica("second");
    let addresses = [first.address(), second.address()];

    let leader = format!("#ControllerLeaderAddress {controller}");
    admin.shows(
        &format!("getControllerMetaData -a {controller}"),
        &["#ControllerGroup trial", "#ControllerLeaderId n0", &leader, "#Peer: n0:"],
    );
    let is_master = |id: usize| {
        let (master, epoch) =
            (format!("#MasterAddr {}", addresses[id - 1]), format!("#MasterEpoch {id}"));
        admin.comes_to_show(&in_sync, &[&master, &epoch, "#SyncStateSetNums 2"]);
        admin.comes_to_show("haStatus -c DefaultCluster", &[&master, "#InSyncSlaveNum 1"]);
    };
    is_master(1);
    admin.lines("updateTopic -c DefaultCluster -t orders -r 1 -w 1");
    admin.comes_to_show("sendMessage -t orders -p before", &["broker-a 0 SEND_OK"]);

    admin.shows(
        &format!("electMaster -a {controller} -c DefaultCluster -bn broker-a -b 2"),
        &[&format!("#BrokerMasterAddr {}", addresses[1]), "#MasterEpoch 2"],
    );
    is_master(2);
    let epochs = ["#Epoch: EpochEntry{epoch=1, startOffset=0,", "#Epoch: EpochEntry{epoch=2,"];
    admin.comes_to_show("getBrokerEpoch -b broker-a", &[epochs, epochs].concat());
    admin.shows("sendMessage -t orders -p after", &["broker-a 0 SEND_OK"]);
    assert_eq!(admin.consume("-t orders"), ["before", "after"]);
}
