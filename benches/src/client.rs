use bailee_chaos::stock::Client;
use clap::ValueEnum;
use strum::Display;

/// A Kafka client on its default settings.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
#[strum(serialize_all = "kebab-case")]
pub enum StockClient {
    Java,
    /// Through Python's confluent-kafka
    Librdkafka,
    FranzGo,
}

impl From<StockClient> for Client {
    fn from(client: StockClient) -> Self {
        match client {
            StockClient::Java => Self::Java,
            StockClient::Librdkafka => Self::Python,
            StockClient::FranzGo => Self::Go,
        }
    }
}
