// What docs/console-api.md says, for the type checker. Only the fields that the pages use.

declare namespace Api {
  type Maybe<T> = T | null | undefined;

  interface Answer<T> {
    value: T;
    failures: string[];
  }

  interface Reads {
    session: Session;
    cluster: Cluster;
    doctor: Finding[];
    topics: { total: number; topics: TopicSummary[] };
    topic: Topic;
    groups: { total: number; groups: GroupSummary[] };
    group: Group;
    holes: Listing<Hole>;
    deadLetters: Listing<DeadLetter>;
    timers: Listing<Timer>;
    messages: Message[];
    message: Story;
    catalog: Catalog;
    policy: PolicyEntry[];
    links: Link[];
  }

  interface Writes {
    signIn: { token: string };
    signOut: null;
    updateTopic: { servers: string[] };
    updateGroup: { servers: string[] };
    updateTenant: null;
    updateNamespace: null;
    setPolicy: null;
    send: Queue & { sendStatus: string; msgId: string; offsetMsgId: string };
    resetOffsets: (Queue & { offset: number })[];
    skip: Record<string, number>;
    replay: number;
    switchMaster: { masterId: number; masterAddress: string; epoch: number };
  }

  interface Session {
    signInRequired: boolean;
    account: Maybe<string>;
    version: string;
    nameServers: string[];
  }

  interface Queue {
    topic: string;
    brokerName: string;
    queueId: number;
  }

  interface Listing<T> {
    total: number;
    first: (T & { brokerName: string })[];
  }

  interface Load {
    sendsPerSecond: number;
    deliveriesPerSecond: number;
    sendP50Millis: Maybe<number>;
    sendP99Millis: Maybe<number>;
  }

  interface Cluster {
    groups: BrokerGroup[];
    history: (Load & { at: number })[];
  }

  interface BrokerGroup {
    cluster: string;
    brokerName: string;
    epoch: Maybe<number>;
    replicas: Replica[];
  }

  interface Replica {
    address: string;
    id: number;
    isMaster: boolean;
    isUp: boolean;
    inSync: Maybe<boolean>;
    behindBytes: Maybe<number>;
    figures: Maybe<
      Load & { version: string; startedAt: number; logBytes: number; diskPercent: number }
    >;
  }

  interface Finding {
    severity: "problem" | "warning";
    check: string;
    what: string;
    advice: string;
    commands: string[];
  }

  interface TopicSettings {
    readQueueNums: number;
    writeQueueNums: number;
    perm: number;
  }

  interface TopicSummary extends TopicSettings {
    topic: string;
    kind: string;
    brokers: string[];
  }

  interface TopicOnBroker extends TopicSettings {
    cluster: string;
    brokerName: string;
    order: boolean;
    attributes: Record<string, string>;
  }

  interface Topic {
    sendsPerSecond: number;
    brokers: TopicOnBroker[];
    queues: (Queue & { minOffset: number; maxOffset: number; lastUpdateTimestamp: number })[];
    groups: { group: string; lag: number; pullsPerSecond: number }[];
  }

  interface GroupSummary {
    group: string;
    members: number;
    consumeType: Maybe<string>;
    messageModel: Maybe<string>;
    pullsPerSecond: number;
    lag: number;
  }

  interface Group {
    lag: number;
    inFlight: number;
    pullsPerSecond: number;
    expired: number;
    evicted: number;
    history: { at: number; lag: number }[];
    queues: Progress[];
    oldest: (Queue & { msgId?: string; keys?: Maybe<string>; storedAt?: number; error?: string })[];
    owners: (Queue & { clientId: string })[];
    consumers: Record<string, Consumers>;
    ackTimes: { upToMillis: Maybe<number>; count: number }[];
    deadLetters: Maybe<number>;
    settings: Maybe<GroupSettings>;
    reasons: Reason[];
  }

  interface Progress extends Queue {
    brokerOffset: number;
    /** With `ackedAhead` added. */
    consumerOffset: number;
    pullOffset: number;
    ackedAhead: number;
  }

  interface Consumers {
    connectionSet: { clientId: string; clientAddr: string; language: string; version: number }[];
    subscriptionTable: Record<string, { subString: string; expressionType: Maybe<string> }>;
    consumeType: string;
    messageModel: string;
    queueLocks?: { topic: string; queueId: number; clientId: string; heldMillis: number }[];
    subscriptionConflicts?: Conflict[];
  }

  interface Conflict {
    topic: string;
    sides: { expression: Maybe<string>; clientIds: string[] }[];
  }

  interface GroupSettings {
    consumeEnable: boolean;
    consumeBroadcastEnable: boolean;
    consumeMessageOrderly: boolean;
    retryMaxTimes: number;
  }

  interface Blockage extends Queue {
    kind: "stuck" | "unattended";
    offset: number;
    msgId: Maybe<string>;
    storedAt: Maybe<number>;
    holder: Maybe<string>;
    deliveries: Maybe<number>;
    queues: number;
  }

  type Reason =
    | { kind: "disabled" | "noMembers" | "broadcasting" }
    | { kind: "unreadable"; topic: string; brokerName: string }
    | { kind: "conflict"; topic: string }
    | { kind: "unsubscribed"; topic: string; lag: number }
    | Blockage
    | { kind: "throttled"; topic: string; rate: string }
    | { kind: "behind"; lag: number; storedAt: number };

  interface Hole {
    topic: string;
    queue: number;
    offset: number;
    uniqueKey: string;
    storedAt: number;
    deliveries: number;
    holder: string;
    visibleAt: number;
  }

  interface DeadLetter {
    id: string;
    uniqueKey: string;
    keys: string;
    topic: string;
    diedAt: number;
    deliveries: number;
  }

  interface Timer {
    id: string;
    queue: number;
    keys: string;
    storedAt: number;
    handle: { due: number; uniqueKey: string };
  }

  interface Message {
    msgId: string;
    offsetMsgId: string;
    brokerName?: Maybe<string>;
    topic: string;
    queueId: number;
    queueOffset: number;
    tags: Maybe<string>;
    keys: Maybe<string>;
    bornTimestamp: number;
    bornHost: string;
    storeTimestamp: number;
    storeHost: string;
    properties: Record<string, string>;
    body: Maybe<string>;
    bodyBase64?: Maybe<string>;
    bodyError?: Maybe<string>;
  }

  interface Story {
    message: Message;
    brokerName: string;
    stage: string;
    storedAt: number;
    dueAt: Maybe<number>;
    queuedAt: Maybe<number>;
    isLimited: boolean;
    isTransactional: boolean;
    isFlushed: Maybe<boolean>;
    replicas: Recipient[];
    remotes: Recipient[];
    duplicates: string[];
    groups: Fate[];
  }

  interface Recipient {
    name: string;
    hasIt: boolean;
  }

  interface Fate {
    group: string;
    state: string;
    retries: number;
    holder: Maybe<string>;
    at: Maybe<number>;
    filter: Maybe<string>;
    isOnline: boolean;
  }

  type Policy = Record<string, string>;

  interface Tenant {
    tenant: string;
    allowedClusters: string[];
    adminKeys: string[];
  }

  interface Catalog {
    tenants: Tenant[];
    namespaces: { namespace: string; tenant: string; policy: Policy }[];
    topics: { topic: string; policy: Policy; schemaVersions: number }[];
    remotes: { cluster: string; namesrv: string }[];
    stale: Maybe<string>;
  }

  interface PolicyEntry {
    key: string;
    value: string;
    source: string;
  }

  interface LinkFigures {
    connected: boolean;
    replicationBacklog: number;
    replicationDelayInSeconds: number;
    msgRateIn: number;
    msgRateOut: number;
    lastError: Maybe<{ at: number; cause: string }>;
  }

  interface Link extends LinkFigures {
    topic: string;
    remote: string;
    outbound: boolean;
    inbound: boolean;
    connectedSince: Maybe<number>;
    queues: (LinkFigures & { brokerName: string; queue: number })[];
  }
}
