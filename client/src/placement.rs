//! The calls by which a cluster grows and shrinks.

use apogee_common::TopicName;
use apogee_remoting::{
    json,
    protocol::{
        code,
        placement::{Bid, Blueprint, Debts, GetBlueprint, Placement, Sends},
    },
};

use crate::{Broker, Controller, Error, server::success};

impl Broker<'_> {
    pub async fn blueprint(self, topic: TopicName) -> Result<Option<Blueprint>, Error> {
        self.0.json(code::GET_BLUEPRINT, &GetBlueprint { topic }).await
    }

    pub async fn debts(self) -> Result<Debts, Error> {
        self.0.json(code::GET_DEBTS, &()).await
    }

    pub async fn sends(self) -> Result<Sends, Error> {
        self.0.json(code::GET_LOAD, &()).await
    }
}

impl Controller<'_> {
    pub async fn place(self, bid: &Bid) -> Result<Placement, Error> {
        let read = |response| Ok(success(response)?.json()?);
        self.0.exchange(code::PLACE_TOPIC, &(), &json::to_vec(bid), read).await
    }

    pub async fn placements(self) -> Result<Vec<Placement>, Error> {
        self.0.json(code::LIST_PLACEMENTS, &()).await
    }
}
