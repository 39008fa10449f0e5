//! Bailee judged by others: by Apache Kafka's answers, and by franz-go's own tests.

mod brokers;
mod fixed;
mod franz_go;
mod scripts;
