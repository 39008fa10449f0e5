//! A fetch under a rate limit. It takes permits only once it has seen records, since idle workers
//! that each held some would together make a burst.

use bailee_proto::{Budget, CoordinatorId, Permits, Refusal, ReturnPermits, TakePermits, Worked};
use tokio::time::Instant;

use super::{Poll, granted_records, is_answer, ms_until, wanted_records};

impl Poll<'_> {
    pub(super) async fn search_with_permits(&mut self) -> Result<Worked, Refusal> {
        loop {
            // Under a backlog everywhere, the nearest leader would else always win.
            let is_stocked = self.watch(0, Instant::now()).await.is_some() || self.wait_for_enough().await;
            let worked = if is_stocked { self.acquire_in_turn().await? } else { Worked::default() };
            if is_answer(&worked) || Instant::now() >= self.deadline {
                return Ok(worked);
            }
        }
    }

    async fn acquire_in_turn(&self) -> Result<Worked, Refusal> {
        let (node, group, budget) =
            (&self.broker.node, self.live.session.group, self.lanes[0].acquire.budget);
        let wanted =
            || TakePermits { group, records: wanted_records(&budget), wait_ms: ms_until(self.deadline) };
        let Permits { records } = node.ask(CoordinatorId::GROUP, wanted).await?;
        if records == 0 {
            return Ok(Worked::default());
        }
        let mut lane = self.lanes[0].clone();
        lane.acquire.budget = Budget { records, exact: true, metered: true, ..budget };
        let worked = self.wait(&lane, Instant::now(), false).await?;
        let unused = records.saturating_sub(granted_records(&worked));
        if unused > 0 {
            node.tell(CoordinatorId::GROUP, ReturnPermits { group, records: unused });
        }
        Ok(worked)
    }
}
