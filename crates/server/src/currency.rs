//! How much of what other daemons have written each operation must see.

use memoryd_engine::Currency;
use memoryd_protocol::*;

pub fn of(request: &Request) -> Currency {
    match request {
        // These must work while a server is out of reach.
        Request::Hello(_) | Request::Info(_) | Request::Stats(_) | Request::Stop(_) | Request::Unwatch(_) => {
            Currency::AsItIs
        }

        // Their commit finds out.
        Request::Put(_)
        | Request::Update(_)
        | Request::Delete(_)
        | Request::Batch(_)
        | Request::Import(_)
        | Request::Link(_)
        | Request::Unlink(_)
        | Request::PruneSession(_)
        | Request::EndSession(_) => Currency::RecentRights,

        Request::Get(Get { consistent, .. })
        | Request::List(List { consistent, .. })
        | Request::Analytics(Analytics { consistent, .. })
        | Request::Count(Count { consistent, .. })
        | Request::Recall(Recall { consistent, .. })
        | Request::Similar(Similar { consistent, .. })
        | Request::Related(Related { consistent, .. })
        | Request::Context(Context { consistent, .. })
        | Request::ListSessions(ListSessions { consistent, .. })
        | Request::DescribeSession(DescribeSession { consistent, .. })
            if *consistent != Some(true) =>
        {
            Currency::Recent
        }

        _ => Currency::Now,
    }
}
