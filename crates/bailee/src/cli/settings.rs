//! The `configure` commands.

use anyhow::Result;
use bailee_client::Admin;
use bailee_client::proto::Setting;
use bailee_client::proto::resource::Kind;
use clap::Args;
use futures::stream;
use serde_json::{Value, json};

use super::{Output, values};

#[derive(Args)]
pub struct Changes {
    /// With no changes, every setting is shown
    #[arg(value_name = "NAME=VALUE", value_parser = values::pair)]
    set: Vec<(String, String)>,
    /// Return a setting to its default. May be repeated
    #[arg(long, value_name = "NAME")]
    unset: Vec<String>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.set.is_empty() && self.unset.is_empty()
    }

    /// Shows the settings that it changed.
    pub async fn apply(self, admin: &Admin, of: Kind, out: Output) -> Result<()> {
        let changed: Vec<_> = self.set.iter().map(|(name, _)| name).chain(&self.unset).cloned().collect();
        let settings = match self.is_empty() {
            true => admin.settings(of).await?,
            false => admin.configure(of, self.set.into_iter().collect(), self.unset).await?,
        };
        let shown =
            settings.into_iter().filter(|setting| changed.is_empty() || changed.contains(&setting.name));
        let row =
            |Setting { name, value, is_set, .. }| Ok(json!({"name": name, "value": value, "is_set": is_set}));
        out.list(stream::iter(shown.map(row)), None, "").await
    }
}

/// Those that were set for this very resource.
pub async fn own(admin: &Admin, of: Kind) -> Result<Vec<Value>> {
    let own = admin.settings(of).await?.into_iter().filter(|setting| setting.is_set);
    Ok(own.map(|setting| json!({"name": setting.name, "value": setting.value})).collect())
}
