//! Agents that the server runs, over the Agent Client Protocol.

use crate::Routes;

pub(crate) fn routes(api: Routes) -> Routes {
    api
}
