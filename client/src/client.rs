//! A handle on a cluster.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use apogee_remoting::{
    Dialer,
    protocol::{
        code,
        kv::ORDERED_TOPICS,
        route::{Clusters, GetRoute, Route, TopicList},
    },
};

use crate::{
    Broker, Controller, Error, NameServer,
    server::{Pool, Server},
};

pub struct Client {
    pool: Pool,
    name_servers: Vec<String>,
    /// The name server that answered last.
    preferred: AtomicUsize,
}

impl Client {
    /// Connects to nothing yet. `limit` bounds each connect and each call.
    pub fn new(name_servers: Vec<String>, limit: Duration) -> Self {
        Self { pool: Pool::new(limit), name_servers, preferred: AtomicUsize::new(0) }
    }

    /// Has it sign and encrypt its requests.
    pub fn with_dialer(mut self, dialer: Dialer) -> Self {
        self.pool.dialer = dialer;
        self
    }

    pub fn dialer(&self) -> &Dialer {
        &self.pool.dialer
    }

    pub fn broker<'a>(&'a self, address: &'a str) -> Broker<'a> {
        Broker(self.server(address))
    }

    /// Once a server has let a call time out, has calls to it fail at once for this long. Work of
    /// many calls then waits for a dead server once.
    pub fn shunning_the_silent(mut self, period: Duration) -> Self {
        self.pool.shun_for = period;
        self
    }

    pub fn controller<'a>(&'a self, address: &'a str) -> Controller<'a> {
        Controller(self.server(address))
    }

    /// All of them. They do not talk to each other, so a change must go to each.
    pub fn name_servers(&self) -> Result<Vec<NameServer<'_>>, Error> {
        let all: Vec<_> = self.name_servers.iter().map(|a| NameServer(self.server(a))).collect();
        if all.is_empty() { Err(Error::NoNameServer) } else { Ok(all) }
    }

    pub async fn route(&self, topic: &str) -> Result<Route, Error> {
        let request = GetRoute { topic, standard_json: true };
        self.ask_any(|server| server.json(code::GET_ROUTE, &request)).await
    }

    pub async fn clusters(&self) -> Result<Clusters, Error> {
        self.ask_any(|server| server.json(code::GET_CLUSTERS, &())).await
    }

    pub async fn topics(&self) -> Result<TopicList, Error> {
        self.ask_any(|server| server.json(code::LIST_TOPICS, &())).await
    }

    /// A route has it only from a name server with `orderMessageEnable`.
    pub async fn order_conf(&self, topic: &str) -> Result<Option<String>, Error> {
        self.ask_any(|server| NameServer(server).kv(ORDERED_TOPICS, topic)).await
    }

    /// Takes the first answer, be it a refusal.
    async fn ask_any<'a, T, F: Future<Output = Result<T, Error>>>(
        &'a self,
        ask: impl Fn(Server<'a>) -> F,
    ) -> Result<T, Error> {
        let first = self.preferred.load(Ordering::Relaxed);
        let in_turn = self.name_servers.iter().enumerate().cycle().skip(first);
        let mut last_error = Error::NoNameServer;
        for (index, address) in in_turn.take(self.name_servers.len()) {
            match ask(self.server(address)).await {
                Err(error) if error.is_unanswered() => last_error = error,
                answer => {
                    self.preferred.store(index, Ordering::Relaxed);
                    return answer;
                }
            }
        }
        Err(last_error)
    }

    fn server<'a>(&'a self, address: &'a str) -> Server<'a> {
        Server { pool: &self.pool, address }
    }
}
