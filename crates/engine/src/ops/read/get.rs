//! `get` and `count`.

use memoryd_db::{Db, Projection};
use memoryd_protocol::{Count, Counted, Found, Get, Result, UserId};
use memoryd_records::{Loss, corrupt};

use super::search::find_row;
use super::select::Selector;

pub async fn get(db: &Db, user: &UserId, get: Get) -> Result<Found> {
    let projection = Projection::new(&None, get.with_vector);
    db.look_up(&*db.user(user).await?, move |reader| {
        let now = reader.now();
        let find = || find_row(&reader.index(), &get.address, now).map(|row| row.version_ref());
        let memory = reader
            .consistently(|| find().map(|version_ref| reader.open(version_ref, projection)).transpose())?;
        if memory.is_none()
            && let Some((_, id)) = reader.stores().damaged_at(reader.user().id(), &get.address)
        {
            return Err(corrupt(Loss::Memory(id).problem()));
        }
        reader.note_use(memory.iter().map(|memory| memory.id).filter(|_| get.peek != Some(true)), now);
        Ok(Found { memory })
    })
    .await
}

pub async fn count(db: &Db, user: &UserId, count: Count) -> Result<Counted> {
    db.read(&db.user(user).await?, move |reader| {
        let mut selector = Selector::new(&count.selection)?;
        reader.consistently(|| {
            selector.select(reader, reader.now(), |index, slots| {
                Ok(Counted { count: index.table().current_at(slots, count.as_of).len() })
            })
        })
    })
    .await
}
