//! What `rowgate check` says of a server, the account and the link.

use std::time::Instant;

use super::{Postgres, catalog};
use crate::error::{Kind, Result};
use crate::source::driver::Health;

impl Postgres {
    pub(super) async fn check_health(&mut self, deadline: Instant) -> Result<Health> {
        let sql = catalog::account_query();
        let begun = self.session.begin("", &sql, &[], &[], deadline).await;
        begun.map_err(|fault| self.session.explain(fault, Kind::Stale))?;
        let account = self
            .session
            .query_record(&sql, &[])
            .await
            .map_err(|fault| self.explain_lost(fault))?;
        let [version, is_superuser, server_roles, writable, example] = account.columns();
        let version = version.text();
        let is_superuser = is_superuser.flag();
        let server_roles = server_roles.text();
        let writable = writable.number();

        let mut warnings = self.login_warnings.clone();
        let advice = "use one that has only SELECT";
        if is_superuser {
            warnings.push(format!(
                "the account is a superuser, so it can write anything; {advice}"
            ));
        }
        if !is_superuser && writable > 0 {
            let example = example.text();
            warnings.push(format!(
                "the account can write to {writable} of the tables, such as {example}; {advice}"
            ));
        }
        if !is_superuser && !server_roles.is_empty() {
            warnings.push(format!(
                "the account is a member of {server_roles}; {advice}"
            ));
        }
        if !self.session.facts.has_temp_file_limit && !self.session.facts.may_limit_temp_files {
            let risk = "one query can fill the server's disk with temporary files";
            warnings.push(format!(
                "{risk}; have a superuser run ALTER ROLE … SET temp_file_limit = '1GB'"
            ));
        }
        let link = &self.session.wire.link;
        let transport = link
            .encryption
            .as_ref()
            .map_or("no TLS".into(), |tls| tls.summary.clone());
        if link.encryption.is_none() && !link.is_local() {
            warnings.push(
                "rows cross the network unencrypted; turn TLS on and set sslmode=verify-full"
                    .to_owned(),
            );
        }
        let standby = if self.session.facts.is_standby {
            " standby"
        } else {
            ""
        };
        Ok(Health {
            summary: format!("PostgreSQL {version}{standby}, {transport}"),
            warnings,
        })
    }
}
