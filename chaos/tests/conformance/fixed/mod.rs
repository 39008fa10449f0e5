//! A fixed list of heartbeats and administrative requests, sound and not, put to Kafka and to Bailee.
//! The error codes and key fields must be the same but for the [`allowances`].

mod allowances;
mod cluster;
mod groups;
mod heartbeats;
mod interview;
mod log;
mod offsets;
mod sessions;
mod settings;
mod topics;

use anyhow::{Result, ensure};

use self::allowances::ALLOWANCES;
use self::interview::Interview;
use crate::brokers::{Both, on_both};

const SUBJECTS: [fn(&mut Interview) -> Result<()>; 8] = [
    cluster::ask,
    topics::ask,
    log::ask,
    settings::ask,
    heartbeats::ask,
    groups::ask,
    offsets::ask,
    sessions::ask,
];

#[test]
fn heartbeats_and_administration_get_kafkas_answers_but_for_the_allowances() {
    on_both(|nodes| {
        let mut differences = Vec::new();
        for subject in SUBJECTS {
            let Both { kafka, bailee } = nodes.try_map(|node| Interview::conduct(node, subject))?;
            println!("{} questions", kafka.len());
            let answers = kafka.into_iter().zip(bailee).filter(|(kafka, bailee)| kafka != bailee);
            differences.extend(answers.map(|((question, kafka), (_, bailee))| (question, kafka, bailee)));
        }
        let mut faults = Vec::new();
        for (name, cases) in ALLOWANCES {
            for case in *cases {
                let is_case = |seen: &mut (String, String, String)| (&*seen.0, &*seen.1, &*seen.2) == *case;
                if differences.extract_if(.., is_case).count() == 0 {
                    faults.push(format!("`{name}` allows what did not happen: {case:?}"));
                }
            }
        }
        for (question, kafka, bailee) in differences {
            faults.push(format!("{question}: Kafka says {kafka}, Bailee says {bailee}"));
        }
        ensure!(faults.is_empty(), "\n{}", faults.join("\n"));
        Ok(())
    });
}
