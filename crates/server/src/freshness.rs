//! How up to date each operation must be with the writes of other daemons.

use memoryd_engine::Freshness;
use memoryd_protocol::*;

pub fn of(request: &Request) -> Freshness {
    match request {
        // These operations must work while the backend's server is unreachable.
        Request::Hello(_) | Request::Info(_) | Request::Stats(_) | Request::Stop(_) | Request::Unwatch(_) => {
            Freshness::Any
        }

        // A write detects stale data when it commits, so only the rights must be recent.
        Request::Put(_)
        | Request::Update(_)
        | Request::Delete(_)
        | Request::Batch(_)
        | Request::Import(_)
        | Request::Link(_)
        | Request::Unlink(_)
        | Request::PruneSession(_)
        | Request::EndSession(_) => Freshness::RecentRights,

        Request::Get(Get { consistent, .. })
        | Request::List(List { consistent, .. })
        | Request::Analytics(Analytics { consistent, .. })
        | Request::Count(Count { consistent, .. })
        | Request::Recall(Recall { consistent, .. })
        | Request::Similar(Similar { consistent, .. })
        | Request::Related(Related { consistent, .. })
        | Request::History(History { consistent, .. })
        | Request::Context(Context { consistent, .. })
        | Request::ListSessions(ListSessions { consistent, .. })
        | Request::DescribeSession(DescribeSession { consistent, .. })
            if *consistent != Some(true) =>
        {
            Freshness::Recent
        }

        _ => Freshness::Now,
    }
}
