//! Leaves the whole daemon's state out of `info` and `stats`, unless the caller may administer all users.
//!
//! The totals of the tasks and of the RAM show other users' activity, and a task's failure can name them.

use memoryd_engine::{Credential, Engine};
use memoryd_protocol::{DaemonInfo, Figures, RamInfo, Result, Rights, Stats, UserId};

fn sees_whole_daemon(engine: &Engine, credential: Credential) -> bool {
    let check =
        engine.with_grant(credential, |grant| Ok(grant.rights == Rights::Admin && grant.users.is_none()));
    check.unwrap_or(false)
}

fn limit_only(ram: &RamInfo) -> RamInfo {
    RamInfo { resident_mb: 0, limit_mb: ram.limit_mb, cached_bytes: 0 }
}

pub async fn info(engine: &Engine, credential: Credential, user: &UserId) -> Result<DaemonInfo> {
    let info = engine.info(user).await?;
    if sees_whole_daemon(engine, credential) {
        return Ok(info);
    }
    Ok(DaemonInfo { tasks: Vec::new(), notices: Vec::new(), ram: limit_only(&info.ram), ..info })
}

pub async fn stats(engine: &Engine, credential: Credential, user: &UserId, args: Stats) -> Result<Figures> {
    let figures = engine.stats(user, args).await?;
    if sees_whole_daemon(engine, credential) {
        return Ok(figures);
    }
    Ok(Figures { tasks: Vec::new(), ram: limit_only(&figures.ram), ..figures })
}
