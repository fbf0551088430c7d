//! What the commands that serve have in common: they reload on SIGHUP, and end on SIGINT or SIGTERM.

use std::rc::Rc;

use smol::future::{self, BoxedLocal};
use smol::stream::StreamExt;

use super::{Failure, Outcome, logger, reload, watch_signals};
use crate::config::Config;
use crate::error::Result;
use crate::gateway::{CurrentGateway, Gateway};
use crate::{os, runtime};

/// Reads the config, with the command's flags applied. On a reload it is given the one in force.
pub type Load<'a> = &'a dyn Fn(Option<&Config>) -> Result<Config>;

/// `work` ends by itself, once the future that it is given says that a signal came.
pub fn run(
    transport: &'static str,
    load: Load<'_>,
    work: impl AsyncFnOnce(&Rc<CurrentGateway>, BoxedLocal<()>) -> Outcome,
) -> Outcome {
    let mut stops = watch_signals(os::STOP_SIGNALS)?;
    let mut hangups = watch_signals(os::RELOAD_SIGNALS)?;
    let config = logger::configure(|| load(None)).map_err(Failure::config)?;
    let current = CurrentGateway::new(Gateway::new(config, transport).map_err(Failure::config)?);
    current.get().warn_of_problems();
    let reloading = async {
        while hangups.next().await.is_some() {
            reload::reload(&current, load).await;
        }
        future::pending().await
    };
    let stopped = Box::pin(async move {
        stops.next().await;
        log::info!("stopped by a signal");
    });
    runtime::block_on(async {
        let outcome = future::or(work(&current, stopped), reloading).await;
        current.get().close().await;
        outcome
    })
}
