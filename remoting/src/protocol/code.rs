//! The codes of requests.

// To a broker.
pub const SEND: i32 = 10;
pub const PULL: i32 = 11;
pub const FIND_BY_KEY: i32 = 12;
pub const GET_COMMITTED_OFFSET: i32 = 14;
pub const COMMIT_OFFSET: i32 = 15;
pub const UPDATE_TOPIC: i32 = 17;
pub const UPDATE_TOPICS: i32 = 18;
pub const GET_ALL_TOPICS: i32 = 21;
pub const UPDATE_BROKER_CONFIG: i32 = 25;
pub const GET_BROKER_CONFIG: i32 = 26;
pub const GET_BROKER_STATS: i32 = 28;
pub const SEARCH_OFFSET: i32 = 29;
pub const GET_MAX_OFFSET: i32 = 30;
pub const GET_MIN_OFFSET: i32 = 31;
pub const GET_EARLIEST_TIME: i32 = 32;
pub const FIND_BY_OFFSET: i32 = 33;
pub const HEARTBEAT: i32 = 34;
pub const UNREGISTER_CLIENT: i32 = 35;
pub const SEND_BACK: i32 = 36;
pub const END_TRANSACTION: i32 = 37;
pub const GET_MEMBERS: i32 = 38;
pub const LOCK_QUEUES: i32 = 41;
pub const UNLOCK_QUEUES: i32 = 42;
pub const CHECK_FILTER: i32 = 46;
pub const UPDATE_ACCOUNT: i32 = 50;
pub const DELETE_ACCOUNT: i32 = 51;
pub const GET_ACL_VERSIONS: i32 = 52;
pub const SET_WHITE_LIST: i32 = 53;
pub const UPDATE_GROUP: i32 = 200;
pub const GET_ALL_GROUPS: i32 = 201;
pub const GET_TOPIC_STATS: i32 = 202;
pub const GET_CONSUMERS: i32 = 203;
pub const GET_PRODUCERS: i32 = 204;
pub const DELETE_GROUP: i32 = 207;
pub const GET_GROUP_STATS: i32 = 208;
pub const DELETE_TOPIC: i32 = 215;
pub const RESET_OFFSETS: i32 = 222;
pub const UPDATE_GROUPS: i32 = 225;
pub const GET_GROUPS_OF_TOPIC: i32 = 300;
pub const GET_BUILT_IN_TOPICS: i32 = 305;
pub const CLEAN_QUEUES: i32 = 306;
/// A broker passes this and the next on to a consumer.
pub const GET_RUNNING_INFO: i32 = 307;
pub const CONSUME_DIRECTLY: i32 = 309;
/// A send whose keys are single letters.
pub const SEND_SHORT: i32 = 310;
pub const GET_RATES: i32 = 315;
pub const CLEAN_TOPICS: i32 = 316;
pub const SEND_BATCH: i32 = 320;
pub const GET_QUEUE_ENTRIES: i32 = 321;
pub const SEND_REPLY: i32 = 324;
pub const SEND_REPLY_SHORT: i32 = 325;
pub const GET_ALL_PRODUCERS: i32 = 328;
pub const EXPIRE_LOG: i32 = 329;
pub const GET_TOPIC: i32 = 351;
pub const GET_GROUP: i32 = 352;
pub const LITE_PULL: i32 = 361;
pub const RECALL: i32 = 370;
pub const GET_ASSIGNMENTS: i32 = 400;
pub const SET_CONSUME_MODE: i32 = 401;
pub const GET_HA_STATUS: i32 = 907;
pub const GET_EPOCHS: i32 = 1007;
pub const POP: i32 = 200_050;
pub const ACK: i32 = 200_051;
pub const EXTEND: i32 = 200_053;
pub const AWAIT_AVAILABLE: i32 = 200_054;
pub const BATCH_ACK: i32 = 200_151;

// To a broker, and ours alone.
pub const LIST_TIMERS: i32 = 7001;
pub const RESCHEDULE: i32 = 7002;
pub const LIST_TRANSACTIONS: i32 = 7011;
pub const SETTLE_TRANSACTION: i32 = 7012;
pub const LIST_DEAD_LETTERS: i32 = 7021;
pub const REPLAY_DEAD_LETTERS: i32 = 7022;
pub const LIST_HOLES: i32 = 7031;
pub const SKIP_MESSAGES: i32 = 7032;
pub const GET_RESOURCES: i32 = 7041;
pub const EXPLAIN: i32 = 7042;
pub const GET_CATALOG: i32 = 7051;
pub const CHANGE_CATALOG: i32 = 7052;
pub const FIND_ORPHANS: i32 = 7061;
pub const CLEAN_ORPHANS: i32 = 7062;
pub const GET_LINKS: i32 = 7071;
pub const OPEN_LINK: i32 = 7072;
pub const COPY_MESSAGES: i32 = 7073;
pub const COPY_PROGRESS: i32 = 7074;
pub const RECALL_COPIES: i32 = 7075;
pub const GET_BLUEPRINT: i32 = 7081;
pub const GET_DEBTS: i32 = 7082;
pub const GET_LOAD: i32 = 7083;
pub const RELAYED: i32 = 7101;
pub const GET_HA_ADDRESS: i32 = 7102;

// To a client.
pub const CHECK_TRANSACTION: i32 = 39;
pub const MEMBERS_CHANGED: i32 = 40;
pub const OFFSETS_RESET: i32 = 220;
pub const PUSH_REPLY: i32 = 326;

// To a name server.
pub const PUT_KV: i32 = 100;
pub const GET_KV: i32 = 101;
pub const DELETE_KV: i32 = 102;
pub const REGISTER_BROKER: i32 = 103;
pub const UNREGISTER_BROKER: i32 = 104;
pub const GET_ROUTE: i32 = 105;
pub const GET_CLUSTERS: i32 = 106;
pub const WIPE_WRITE_PERMISSION: i32 = 205;
pub const LIST_TOPICS: i32 = 206;
pub const DELETE_ROUTE: i32 = 216;
pub const ADD_ROUTE: i32 = 217;
pub const LIST_KV: i32 = 219;
pub const LIST_CLUSTER_TOPICS: i32 = 224;
pub const LIST_SYSTEM_TOPICS: i32 = 304;
pub const UPDATE_NAMESRV_CONFIG: i32 = 318;
pub const GET_NAMESRV_CONFIG: i32 = 319;
pub const CHECK_DATA_VERSION: i32 = 322;
pub const ADD_WRITE_PERMISSION: i32 = 327;
pub const GET_REPLICAS: i32 = 901;
pub const BROKER_HEARTBEAT: i32 = 904;

// To a controller. Those from 7201 on are ours alone.
pub const ELECT_MASTER: i32 = 1002;
pub const GET_CONTROLLER_METADATA: i32 = 1005;
pub const GET_IN_SYNC_SETS: i32 = 1006;
pub const UPDATE_CONTROLLER_CONFIG: i32 = 1009;
pub const GET_CONTROLLER_CONFIG: i32 = 1010;
pub const RETIRE_REPLICAS: i32 = 1011;
pub const REPORT: i32 = 7201;
pub const SET_CONTROLLER_PEERS: i32 = 7202;
pub const WATCH_CATALOG: i32 = 7203;
pub const PUT_CATALOG: i32 = 7204;
pub const PLACE_TOPIC: i32 = 7205;
pub const LIST_PLACEMENTS: i32 = 7206;

// Between the nodes of a controller.
pub const RAFT_INTRODUCE: i32 = 7211;
pub const RAFT_APPEND: i32 = 7212;
pub const RAFT_VOTE: i32 = 7213;
pub const RAFT_PRE_VOTE: i32 = 7214;
pub const RAFT_SNAPSHOT: i32 = 7215;
pub const RAFT_TRANSFER: i32 = 7216;
