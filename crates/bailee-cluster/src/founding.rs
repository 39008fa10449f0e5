//! Forming a cluster with no format step, and noticing the wrong one.
//!
//! The seed with the lowest id writes the charter, and only once every seed has reported being
//! empty. The others adopt it. So a node that lost its disk never founds a second cluster, and
//! since Raft knows data folders, it cannot pass for its former self either: it has to be rebuilt.

use std::collections::BTreeMap;

use bailee_proto::{Charter, CoordinatorId, Identity, NodeId};

const REPLICAS: u32 = 3;

/// How many copies of each record a cluster of so many founders keeps.
pub fn replication(founders: usize) -> u32 {
    REPLICAS.min(founders as u32)
}

/// What the other seeds that answered said of themselves, by the id that `--peers` gives them.
pub(crate) type Survey = BTreeMap<NodeId, Identity>;

/// The node's charter, if it has one or can have one by now. An error completes the sentence
/// "the data folder ...".
pub(crate) fn settle(
    own: &Identity,
    others: &Survey,
    share_coordinators: u32,
) -> Result<Option<Charter>, String> {
    if let Some(charter) = &own.charter {
        return check_membership(own, charter, others).map(|()| Some(charter.clone()));
    }
    for (&node, other) in others {
        if other.replica.node() != node {
            return Err(format!(
                "cannot join: node {} answers at node {node}'s address in --peers",
                other.replica.node()
            ));
        }
        if other.seeds != own.seeds {
            let (theirs, ours) = (list(&other.seeds), list(&own.seeds));
            return Err(format!(
                "cannot join: node {node} has nodes {theirs} in --peers, and this node has {ours}"
            ));
        }
    }
    if let Some(charter) = others.values().find_map(|other| other.charter.clone()) {
        return Ok(Some(charter));
    }
    let founds = own.seeds.first() == Some(&own.replica.node()) && others.len() + 1 == own.seeds.len();
    Ok(founds.then(|| Charter {
        cluster_id: uuid::Uuid::new_v4().simple().to_string(),
        founders: [own].into_iter().chain(others.values()).map(|seed| seed.replica).collect(),
        share_coordinators,
        replicas: replication(own.seeds.len()),
    }))
}

fn check_membership(own: &Identity, charter: &Charter, others: &Survey) -> Result<(), String> {
    let founders: Vec<_> = charter.founders.iter().map(|founder| founder.node()).collect();
    if founders != own.seeds {
        return Err(format!(
            "belongs to a cluster of nodes {}, but --peers lists {}",
            list(&founders),
            list(&own.seeds)
        ));
    }
    // Only a majority shows that this node is the stray, and not one of the others.
    let clusters: Vec<_> =
        others.values().filter_map(|other| Some(&other.charter.as_ref()?.cluster_id)).collect();
    let has_majority =
        |id: &&&String| clusters.iter().filter(|other| other == id).count() > own.seeds.len() / 2;
    match clusters.iter().find(has_majority) {
        Some(&theirs) if *theirs != charter.cluster_id => Err(format!(
            "belongs to cluster {}, but the nodes in --peers are cluster {theirs}",
            charter.cluster_id
        )),
        _ => Ok(()),
    }
}

pub(crate) fn coordinators(charter: &Charter) -> impl Iterator<Item = CoordinatorId> + use<> {
    (0..=charter.share_coordinators).map(|id| CoordinatorId { id })
}

/// The nodes that have a coordinator, of which the first leads it when it can. Every node has the group
/// coordinator, since every request is routed by it.
pub(crate) fn nodes_of(charter: &Charter, coordinator: CoordinatorId) -> Vec<NodeId> {
    let count =
        if coordinator == CoordinatorId::GROUP { charter.founders.len() } else { charter.replicas as usize };
    charter
        .founders
        .iter()
        .map(|founder| founder.node())
        .cycle()
        .skip(coordinator.id as usize)
        .take(count)
        .collect()
}

fn list(nodes: &[NodeId]) -> String {
    nodes.iter().map(NodeId::to_string).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use bailee_proto::ReplicaId;

    use super::*;

    fn settle(own: &Identity, others: &Survey) -> Result<Option<Charter>, String> {
        super::settle(own, others, 12)
    }

    fn empty(node: u32, nonce: u32) -> Identity {
        let seeds = [1, 2, 3].map(|id| NodeId { id }).into();
        Identity { replica: ReplicaId::new(NodeId { id: node }, nonce), seeds, charter: None }
    }

    fn survey<const N: usize>(others: [&Identity; N]) -> Survey {
        others.into_iter().map(|other| (other.replica.node(), other.clone())).collect()
    }

    fn founded(nonce: u32) -> [Identity; 3] {
        let [one, two, three] = [1, 2, 3].map(|node| empty(node, nonce));
        let charter = settle(&one, &survey([&two, &three])).unwrap();
        assert!(charter.is_some());
        [one, two, three].map(|node| Identity { charter: charter.clone(), ..node })
    }

    #[test]
    fn only_the_lowest_seed_founds_and_only_with_every_seed_present() {
        let [one, two, three] = [1, 2, 3].map(|node| empty(node, 7));
        assert_eq!(settle(&one, &survey([&two])), Ok(None));
        assert_eq!(settle(&two, &survey([&one, &three])), Ok(None));
    }

    #[test]
    fn a_seed_adopts_the_charter_that_names_it() {
        let [one, ..] = founded(7);
        assert_eq!(settle(&empty(3, 7), &survey([&one])), Ok(one.charter));
    }

    #[test]
    fn a_wiped_node_joins_its_cluster_and_never_founds_another() {
        let [_, two, _] = founded(7);
        assert_eq!(settle(&empty(1, 8), &survey([&two, &empty(3, 8)])), Ok(two.charter));
        assert_eq!(settle(&empty(1, 8), &survey([&empty(3, 8)])), Ok(None));
    }

    #[test]
    fn of_two_clusters_the_minority_is_refused() {
        let ([stray, ..], [_, two, three]) = (founded(7), founded(8));
        assert!(settle(&stray, &survey([&two, &three])).unwrap_err().contains("belongs to cluster"));
        assert_eq!(settle(&two, &survey([&stray])), Ok(two.charter));
    }

    #[test]
    fn five_nodes_share_the_coordinators_and_their_leadership() {
        let founders: Vec<_> = (1..=5).map(|id| NodeId { id }).collect();
        let replicas = founders.iter().map(|&node| ReplicaId::new(node, 0)).collect();
        let charter =
            Charter { founders: replicas, share_coordinators: 12, replicas: 3, ..Charter::default() };
        assert_eq!(nodes_of(&charter, CoordinatorId::GROUP), founders);
        let placed: Vec<_> = coordinators(&charter).skip(1).map(|id| nodes_of(&charter, id)).collect();
        for founder in &founders {
            assert!((6..=8).contains(&placed.iter().filter(|voters| voters.contains(founder)).count()));
            assert!((2..=3).contains(&placed.iter().filter(|voters| voters[0] == *founder).count()));
        }
    }
}
