//! Rows in a PostgreSQL table. The settings are always known, so that an error can name the feature.

#[cfg(feature = "postgres")]
mod client;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::address::{Kept, Private};
use super::table::Columns;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PostgresSink {
    pub url: Private,
    pub password: Option<Kept>,
    pub ca_file: Option<PathBuf>,
    pub table: String,
    #[serde(default)]
    pub columns: Columns,
    #[serde(default)]
    pub forward: bool,
}

#[cfg(not(feature = "postgres"))]
impl PostgresSink {
    pub fn destination(&self) -> Result<super::Destination, trundle_analytics::Problem> {
        Err(super::not_built("postgres"))
    }
}
