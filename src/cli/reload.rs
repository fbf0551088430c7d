//! Reading the config again. A file that was cut short can still be valid, so a missing key takes no safeguard away.

use std::fs;
use std::path::Path;
use std::time::Duration;

use smol::Timer;

use super::logger;
use super::unattended::Load;
use crate::config::{Config, safeguards};
use crate::error::{Error, Result};
use crate::gateway::CurrentGateway;

/// A file counts as saved once it has not changed for this long.
const QUIET_TIME: Duration = Duration::from_millis(100);
const MOST_LOOKS: usize = 50;

pub async fn reload(current: &CurrentGateway, load: Load<'_>) {
    let before = current.get();
    let outcome = read(before.config(), load)
        .await
        .and_then(|config| current.reload(config));
    let now = current.get();
    if let Err(error) = outcome {
        now.metrics().count(|figures| figures.reload_failed = true);
        return log::error!(
            "reload failed, so the old config stays in force: {}",
            error.message
        );
    }
    now.metrics().count(|figures| figures.reload_failed = false);
    // The losses are logged at the old level, which the file may have lost too.
    warn_of_losses(before.config(), now.config());
    logger::apply(now.config().logging);
    now.warn_of_problems();
    log::info!("reloaded the config");
}

async fn read(before: &Config, load: Load<'_>) -> Result<Config> {
    let Some(path) = &before.path else {
        return load(Some(before));
    };
    let refusal = |problem: &str| Error::invalid(format!("{}: {problem}", path.display()));
    wait_until_saved(path)
        .await
        .map_err(|problem| refusal(&problem))?;
    let config = load(Some(before))?;
    if config.path != before.path {
        return Err(refusal(
            "the search now finds another file; changing to it takes a restart",
        ));
    }
    if has_sources(before) && !has_sources(&config) {
        return Err(refusal(
            "it has no sources left; removing the last one takes a restart",
        ));
    }
    if let Some(loss) = safeguards::losses(before, &config)
        .iter()
        .find(|loss| loss.is_omitted)
    {
        return Err(refusal(&format!(
            "it has lost {}, and may have been cut short; if you mean that, {} or restart",
            loss.what, loss.remedy
        )));
    }
    Ok(config)
}

async fn wait_until_saved(path: &Path) -> Result<(), String> {
    let look = || fs::metadata(path).map(|file| (file.is_file(), file.len(), file.modified().ok()));
    for _ in 0..MOST_LOOKS {
        let earlier = look().ok();
        Timer::after(QUIET_TIME).await;
        return match look() {
            now if now.as_ref().ok() != earlier.as_ref() => continue,
            Err(error) => Err(error.to_string()),
            Ok((false, ..)) => Err("only a regular file can be read again".into()),
            Ok((_, 0, _)) => Err("the file is empty".into()),
            Ok(_) => Ok(()),
        };
    }
    Err("the file keeps changing".into())
}

fn has_sources(config: &Config) -> bool {
    config.server.use_aliases || !config.sources.is_empty()
}

fn warn_of_losses(before: &Config, now: &Config) {
    for old in before
        .sources
        .iter()
        .filter(|old| now.sources.iter().all(|new| new.name != old.name))
    {
        log::warn!("the reload removed the source {}", old.name);
    }
    for loss in safeguards::losses(before, now) {
        log::warn!("the reload removed or loosened {}", loss.what);
    }
    if !before.clients.is_empty() && now.clients.is_empty() {
        log::warn!("the reload removed every client");
    }
}
