//! The drivers of this build.

use super::driver::Driver;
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
    #[cfg(feature = "mysql")]
    #[cfg(unix)]
    &super::mysql::DRIVER,
    #[cfg(feature = "oracle")]
    &super::oracle::DRIVER,
    #[cfg(feature = "rest")]
    &super::rest::DRIVER,
    #[cfg(feature = "graphql")]
    &super::graphql::DRIVER,
];

pub fn find(engine: &str) -> Result<&'static Driver> {
    DRIVERS
        .iter()
        .copied()
        .find(|driver| driver.engine.name == engine)
        .ok_or_else(|| {
            let remedy = if cfg!(windows) && engine == "mysql" {
                "there is none for Windows, so run the Linux build under WSL".into()
            } else {
                format!("use a build that has the cargo feature `{engine}`")
            };
            Error::connect(
                Step::Config,
                format!("this rowgate has no {engine} driver; {remedy}"),
            )
        })
}
