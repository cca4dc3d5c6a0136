//! `related`: the memories that links lead to, breadth first.

use foldhash::HashSet;
use memoryd_index::{Row, Table, VersionRef};
use memoryd_protocol::{
    Code, Direction, Error, Id, Millis, Name, Related, Relative, Relatives, Result, UserId,
};

use super::{REPLY_BYTES, Shape, search};
use crate::Engine;

struct Reached {
    pick: VersionRef,
    r#type: Name,
    direction: Direction,
    via: Id,
    depth: u64,
}

/// Each link at `row`, as its type, its direction and its other end.
fn links_at<'a>(table: &'a Table, row: &'a Row) -> impl Iterator<Item = (&'a Name, Direction, &'a Row)> {
    let out =
        row.links().iter().filter_map(|edge| Some((&edge.r#type, Direction::Out, table.by_id(edge.to)?)));
    let mut linkers: Vec<&Row> = table.linking_to(row.id).collect();
    linkers.sort_by_key(|linker| linker.id);
    let inward = |from: &'a Row| {
        from.links()
            .iter()
            .filter(|edge| edge.to == row.id)
            .map(move |edge| (&edge.r#type, Direction::In, from))
    };
    out.chain(linkers.into_iter().flat_map(inward))
}

/// Up to one more than `limit`. Each memory is reached once, so a cycle ends the walk.
fn walk(table: &Table, start: &Row, related: &Related, limit: usize, now: Millis) -> Vec<Reached> {
    let wanted = related.direction.unwrap_or(Direction::Both);
    let (mut reached, mut seen, mut frontier) = (Vec::new(), HashSet::from_iter([start.id]), vec![start]);
    for depth in 1..=related.depth.unwrap_or(1) {
        for from in std::mem::take(&mut frontier) {
            for (r#type, direction, to) in links_at(table, from) {
                let is_followed = [Direction::Both, direction].contains(&wanted)
                    && related.r#type.as_ref().is_none_or(|only| only == r#type);
                if is_followed && to.is_visible(now) && seen.insert(to.id) {
                    frontier.push(to);
                    reached.push(Reached {
                        pick: to.version_ref(),
                        r#type: r#type.clone(),
                        direction,
                        via: from.id,
                        depth,
                    });
                }
                if reached.len() > limit {
                    return reached;
                }
            }
        }
    }
    reached
}

impl Engine {
    pub async fn related(&self, user: &UserId, related: Related) -> Result<Relatives> {
        let (limit, shape) = (related.limit.unwrap_or(100) as usize, Shape::new(&related.fields, None));
        self.read(&self.user(user).await?, move |reader| {
            reader.consistently(|| {
                let (index, now) = (reader.user.index.read(), reader.core.clock.now());
                let start = search::find(&index, &related.address, now);
                let start = start
                    .ok_or_else(|| Error::new(Code::NotFound, "there is no such memory to start from"))?;
                let reached = walk(index.table(), start, &related, limit, now);
                drop(index);

                let (mut related, mut bytes, found) = (Vec::new(), 0, reached.len());
                for Reached { pick, r#type, direction, via, depth } in reached.into_iter().take(limit) {
                    let memory = reader.open(pick, shape)?;
                    bytes += memory.wire_size() + r#type.len();
                    if bytes > REPLY_BYTES {
                        break;
                    }
                    related.push(Relative { memory, r#type, direction, via, depth });
                }
                Ok(Relatives { truncated: related.len() < found, related })
            })
        })
        .await
    }
}
