//! Parents before children: which leases to create, which may be read, and which can go.
//!
//! A lease is created only once its parents are done with, and deleted only once its children have
//! started. So a shard with no lease is behind the application if a descendant has one.

use std::collections::BTreeMap;

use super::Lease;
use crate::Shard;

#[derive(Debug, Default)]
pub struct Lineage<'a> {
    /// Shards whose turn has come, with their parents' leases.
    pub missing: Vec<(&'a Shard, Vec<&'a Lease>)>,
    pub readable: Vec<&'a Lease>,
    /// Finished, and no longer needed to hold a child back.
    pub spent: Vec<&'a Lease>,
    /// Cleaned up once, then created again by a worker that acted on an old scan.
    pub resurrected: Vec<&'a Lease>,
    /// The table knows of a split or a merge that the listing does not show.
    pub listing_is_behind: bool,
}

#[derive(Default)]
struct Node<'a> {
    shard: Option<&'a Shard>,
    lease: Option<&'a Lease>,
    parents: Vec<usize>,
    children: Vec<usize>,
    leased_above: bool,
    leased_below: bool,
    started_below: bool,
    done: bool,
}

impl<'a> Lineage<'a> {
    pub fn trace(leases: &'a [Lease], listing: &'a [Shard]) -> Self {
        let mut nodes = family_tree(leases, listing);
        for index in (0..nodes.len()).rev() {
            let children = || nodes[index].children.iter().map(|&child| &nodes[child]);
            let leased = children().any(|child| child.lease.is_some() || child.leased_below);
            let started = children().any(Node::is_under_way);
            (nodes[index].leased_below, nodes[index].started_below) = (leased, started);
        }

        let mut lineage = Self::default();
        for index in 0..nodes.len() {
            nodes[index].leased_above = nodes[index]
                .parents
                .iter()
                .any(|&parent| nodes[parent].lease.is_some() || nodes[parent].leased_above);
            nodes[index].done = lineage.place(&nodes[index], &nodes);
        }
        // Without the shards in between, a cleaned-up ancestor would look like a new shard.
        if has_newer_lease(leases, listing) {
            lineage.readable.retain(|lease| lease.is_started());
            return Self { readable: lineage.readable, listing_is_behind: true, ..Self::default() };
        }
        lineage
    }

    /// Files the node, and returns whether its children may go ahead.
    fn place(&mut self, node: &Node<'a>, nodes: &[Node<'a>]) -> bool {
        let parents = || node.parents.iter().map(|&parent| &nodes[parent]);
        let its_turn = parents().all(|parent| parent.done);
        match (node.lease, node.shard) {
            (Some(lease), listed) if lease.is_finished() => {
                let childless = listed.is_some() && node.children.is_empty();
                self.listing_is_behind |= childless;
                let taken_over = node.children.iter().all(|&child| nodes[child].is_under_way());
                if taken_over && !childless && !node.leased_above {
                    self.spent.push(lease);
                }
                true
            }
            _ if !its_turn && !node.is_started() => false,
            (Some(lease), _) if !lease.is_started() && node.started_below => {
                self.resurrected.push(lease);
                true
            }
            (Some(lease), _) => {
                self.readable.push(lease);
                false
            }
            // A Java application that began at LATEST never leased the shards before its own.
            (None, _) if node.started_below || (node.leased_below && !node.leased_above) => true,
            (None, Some(shard)) => {
                self.missing.push((shard, parents().filter_map(|parent| parent.lease).collect()));
                false
            }
            (None, None) => true,
        }
    }
}

impl Node<'_> {
    fn is_started(&self) -> bool {
        self.lease.is_some_and(Lease::is_started)
    }

    /// Whether the application has got this far, even if the shard's own lease is gone by now.
    fn is_under_way(&self) -> bool {
        self.is_started() || self.started_below
    }
}

/// Kinesis numbers shards in the order of their creation, and pads the numbers to one length.
pub fn has_newer_lease(leases: &[Lease], listing: &[Shard]) -> bool {
    leases.iter().map(|lease| &lease.shard).max() > listing.iter().map(|shard| &shard.id).max()
}

/// In the order of their ids, which puts parents before their children.
fn family_tree<'a>(leases: &'a [Lease], listing: &'a [Shard]) -> Vec<Node<'a>> {
    let mut by_id = BTreeMap::<&str, Node>::new();
    for shard in listing {
        by_id.entry(&shard.id).or_default().shard = Some(shard);
    }
    for lease in leases {
        by_id.entry(&lease.shard).or_default().lease = Some(lease);
    }
    let (ids, mut nodes): (Vec<_>, Vec<_>) = by_id.into_iter().unzip();
    for child in 0..nodes.len() {
        let Node { shard, lease, .. } = nodes[child];
        // A listing can leave out parents that have passed the retention period.
        let listed = shard.into_iter().flat_map(|shard| &shard.parents);
        for id in listed.chain(lease.into_iter().flat_map(|lease| &lease.parents)) {
            if let Ok(parent) = ids.binary_search(&&**id)
                && !nodes[child].parents.contains(&parent)
            {
                nodes[child].parents.push(parent);
                nodes[parent].children.push(child);
            }
        }
    }
    nodes
}
