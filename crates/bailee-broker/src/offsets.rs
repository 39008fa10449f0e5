//! Finding a partition's offsets, and deleting its first records.

use std::ops::ControlFlow;

use bailee_cluster::{HOLD, within};
use bailee_proto::{CoordinatorId, Done, Locate, LogSlice, LogSlices, Probe, Refusal, Trim, Trimmer, probe};
use futures::future::join_all;
use itertools::Itertools;

use crate::routing::Route;
use crate::{Broker, PartitionRef};

#[derive(Clone, Copy, PartialEq)]
pub enum Landmark {
    Start,
    End,
    /// The first record with this timestamp or a later one.
    Time(i64),
    /// The first record with the greatest timestamp.
    Newest,
}

#[derive(Clone, Copy)]
pub struct Found {
    pub offset: u64,
    /// None for the start and the end.
    pub timestamp: Option<i64>,
}

impl Broker {
    /// Each partition's landmark, if it has one.
    pub async fn find_offsets(
        &self,
        wanted: &[(PartitionRef<'_>, Landmark)],
    ) -> Vec<Result<Option<Found>, Refusal>> {
        let routes = self.route(&wanted.iter().map(|&(partition, _)| partition).collect_vec()).await;
        let mut results = routes.iter().map(|route| route.clone().map(|_| None)).collect_vec();
        let routed = routes.into_iter().enumerate().filter_map(|(place, route)| Some((place, route.ok()?)));
        let find_at = async |(coordinator, routed): (_, Vec<(usize, Route)>)| {
            let probes = routed.iter().map(|&(place, route)| wanted[place].1.probe(route, 0)).collect();
            let slices = self.locate(coordinator, probes).await;
            let mut found = Vec::with_capacity(routed.len());
            for (nth, (place, route)) in routed.into_iter().enumerate() {
                found.push(match &slices {
                    Ok(slices) => (place, self.pinpoint(route, wanted[place].1, slices[nth].clone()).await),
                    Err(refusal) => (place, Err(refusal.clone())),
                });
            }
            found
        };
        let by_coordinator = routed.into_group_map_by(|(_, route)| route.coordinator);
        for (place, found) in join_all(by_coordinator.into_iter().map(find_at)).await.into_iter().flatten() {
            results[place] = found;
        }
        results
    }

    /// Deletes the records below an offset, or all, dead letters too. Returns the new start offset.
    pub async fn delete_records(
        &self,
        partition: PartitionRef<'_>,
        before: Option<u64>,
    ) -> Result<u64, Refusal> {
        let route = self.route_one(partition).await?;
        let Route { partition, coordinator } = route;
        // The end as it is now, in case the command is held up on its way.
        let before = match before {
            Some(offset) => offset,
            None => self.locate(coordinator, vec![Landmark::End.probe(route, 0)]).await?[0].end_offset,
        };
        let trim = Trim { partition, before, by: Trimmer::Operator.into() };
        // A trim stops early among many waiting records.
        loop {
            let start_offset = within(HOLD, self.node.call(coordinator, trim)).await?.start_offset;
            if start_offset >= before {
                return Ok(start_offset);
            }
        }
    }

    pub(crate) async fn locate(
        &self,
        coordinator: CoordinatorId,
        probes: Vec<Probe>,
    ) -> Result<Vec<LogSlice>, Refusal> {
        let LogSlices { slices } =
            within(HOLD, self.node.ask(coordinator, || Locate { probes: probes.clone() })).await?;
        Ok(slices)
    }

    /// Finds the record in the batch that the index points to.
    async fn pinpoint(
        &self,
        route: Route,
        landmark: Landmark,
        mut slice: LogSlice,
    ) -> Result<Option<Found>, Refusal> {
        loop {
            let LogSlice { refusal, start_offset, end_offset, batches } = slice;
            let (earliest, batch) = match (refusal, landmark, batches.first()) {
                (Some(refusal), ..) => return Err(refusal),
                (_, Landmark::Start, _) => return Ok(Some(Found { offset: start_offset, timestamp: None })),
                (_, Landmark::End, _) => return Ok(Some(Found { offset: end_offset, timestamp: None })),
                (_, _, None) => return Ok(None),
                (_, Landmark::Time(timestamp), Some(&batch)) => (timestamp, batch),
                (_, Landmark::Newest, Some(&batch)) => (batch.max_timestamp, batch),
            };
            let found = self.fold_records(route, batch, None, move |found, offset, record| {
                if offset < start_offset || record.timestamp < earliest {
                    return ControlFlow::Continue(());
                }
                *found = Some(Found { offset, timestamp: Some(record.timestamp) });
                ControlFlow::Break(())
            });
            if let Some(found) = found.await? {
                return Ok(Some(found));
            }
            // The batch's match is below the start offset, or its records have no timestamp.
            slice = self
                .locate(route.coordinator, vec![landmark.probe(route, batch.offsets().end)])
                .await?
                .remove(0);
        }
    }
}

impl Landmark {
    fn probe(self, route: Route, from: u64) -> Probe {
        let wanted = match self {
            Self::Start | Self::End => None,
            Self::Time(timestamp) => Some(probe::Wanted::Timestamp(timestamp)),
            Self::Newest => Some(probe::Wanted::Newest(Done {})),
        };
        Probe { partition: route.partition, from, wanted }
    }
}
