//! The drivers of this build.

use super::driver::Driver;
use crate::engine::MYSQL;
use crate::error::{Error, Result, Step};

static DRIVERS: &[&Driver] = &[
    &super::dummy::DRIVER,
    #[cfg(feature = "sqlite")]
    &super::sqlite::DRIVER,
    #[cfg(feature = "postgres")]
    &super::postgres::DRIVER,
    #[cfg(feature = "mssql")]
    &super::mssql::DRIVER,
    #[cfg(feature = "firebird")]
    &super::firebird::DRIVER,
    #[cfg(feature = "mongodb")]
    &super::mongodb::DRIVER,
    #[cfg(all(unix, feature = "mysql"))]
    &super::mysql::DRIVER,
    #[cfg(feature = "oracle")]
    &super::oracle::DRIVER,
    #[cfg(feature = "rest")]
    &super::rest::DRIVER,
    #[cfg(feature = "graphql")]
    &super::graphql::DRIVER,
];

/// Finds the driver of the engine with this name, or says how to get a build that has it.
pub fn find(engine: &str) -> Result<&'static Driver> {
    if let Some(driver) = DRIVERS.iter().find(|driver| driver.engine.name == engine) {
        return Ok(driver);
    }
    let remedy = if cfg!(windows) && engine == MYSQL.name {
        "there is none for Windows, so run the Linux build under WSL".into()
    } else {
        format!("use a build that has the cargo feature `{engine}`")
    };
    let message = format!("this rowgate has no {engine} driver; {remedy}");
    Err(Error::connect(Step::Config, message))
}
