//! `related`: the memories that links lead to, breadth first.

use foldhash::HashSet;
use memoryd_db::{Db, Projection};
use memoryd_index::{Row, Table, VersionRef};
use memoryd_protocol::{
    Code, Direction, Error, Id, Millis, Name, Related, Relative, Relatives, Result, UserId,
};

use super::search::{REPLY_BYTES, find_row};

struct Reached {
    version_ref: VersionRef,
    r#type: Name,
    direction: Direction,
    via: Id,
    depth: u64,
}

/// Returns the type, the direction and the other end of each link from or to `row`.
fn links_at(table: &Table, row: &Row) -> impl Iterator<Item = (Name, Direction, Row)> {
    let out = row
        .links()
        .iter()
        .filter_map(|edge| Some((edge.r#type.clone(), Direction::Out, table.by_id(edge.to)?)));
    let mut linkers: Vec<Row> = table.linking_to(row.id).collect();
    linkers.sort_by_key(|linker| linker.id);
    let inward = |from: Row| {
        let edges = from.links().iter().filter(|edge| edge.to == row.id);
        edges.map(|edge| (edge.r#type.clone(), Direction::In, from.clone())).collect::<Vec<_>>()
    };
    out.chain(linkers.into_iter().flat_map(inward))
}

/// Returns up to `limit` + 1 memories. Each is visited once, so a cycle cannot make the walk loop.
fn walk(table: &Table, start: Row, related: &Related, limit: usize, now: Millis) -> Vec<Reached> {
    let wanted = related.direction.unwrap_or(Direction::Both);
    let mut reached = Vec::new();
    let mut seen = HashSet::from_iter([start.id]);
    let mut frontier = vec![start];
    for depth in 1..=related.depth.unwrap_or(1) {
        for from in std::mem::take(&mut frontier) {
            for (r#type, direction, to) in links_at(table, &from) {
                let is_followed = [Direction::Both, direction].contains(&wanted)
                    && related.r#type.as_ref().is_none_or(|only| *only == r#type);
                if is_followed && to.is_visible(now) && seen.insert(to.id) {
                    reached.push(Reached {
                        version_ref: to.version_ref(),
                        r#type,
                        direction,
                        via: from.id,
                        depth,
                    });
                    frontier.push(to);
                }
                if reached.len() > limit {
                    return reached;
                }
            }
        }
    }
    reached
}

pub async fn related(db: &Db, user: &UserId, related: Related) -> Result<Relatives> {
    let limit = related.limit.unwrap_or(100) as usize;
    let projection = Projection::new(&related.fields, None);
    db.read(&db.user(user).await?, move |reader| {
        reader.consistently(|| {
            let index = reader.index();
            let now = reader.now();
            let start = find_row(&index, &related.address, now);
            let start =
                start.ok_or_else(|| Error::new(Code::NotFound, "there is no such memory to start from"))?;
            let reached = walk(index.table(), start, &related, limit, now);
            drop(index);

            let mut related = Vec::new();
            let mut bytes = 0;
            let found = reached.len();
            for Reached { version_ref, r#type, direction, via, depth } in reached.into_iter().take(limit) {
                let memory = reader.open(version_ref, projection)?;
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
