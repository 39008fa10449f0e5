//! The model's workload, with what the model leaves out: idempotent producers and long pauses.

use bailee_proto::{Command, Sequence, command};
use rand::Rng;
use rand::rngs::StdRng;

use crate::model::naive::Model;
use crate::model::workload::Workload;

/// Long enough for the machine to forget holders.
const PAUSE_MS: u64 = 70_000;

pub fn commands(random: &mut StdRng, count: usize) -> Vec<(u64, Command)> {
    let (mut workload, mut model) = (Workload::with_operator(true), Model::default());
    let mut commands = Vec::new();
    while commands.len() < count {
        if random.random_ratio(1, 80) {
            workload.now_ms += PAUSE_MS;
        }
        let mut command = workload.next(random, &model);
        model.apply(workload.now_ms, &command).ok();
        if let Some(command::Kind::Append(append)) = &mut command.kind {
            // A rising epoch lets the batch in, as the model assumes. Its copy is a retry.
            append.sequence = Some(Sequence {
                checksum: None,
                producer: random.random_range(0..2),
                epoch: commands.len() as u32,
                first: 0,
            });
            commands.extend(random.random_bool(0.3).then(|| (workload.now_ms, command.clone())));
        }
        commands.push((workload.now_ms, command));
    }
    commands
}
