//! Reads the project's `webhooks`. As with a connector, their variables need be set only when they are used.

use super::connectors::resolve;
use super::keys;
use super::manifest::Manifest;
use super::node::Node;
use crate::template::Renderer;
use crate::{Location, Result, Warning};

pub(super) const KEYS: &str = "url format";

/// It has no `Debug`, because its URL is a secret.
#[derive(Clone)]
pub(crate) struct Webhook {
    pub location: Location,
    /// The URL, or why it cannot be worked out.
    pub url: Result<String>,
    pub format: Option<WebhookFormat>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WebhookFormat {
    Json,
    Slack,
}

pub(super) fn read(
    manifest: &Manifest,
    renderer: &Renderer,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Webhook>> {
    let read = |item: &Node| {
        let (mut url, mut format) = (item, None);
        if item.is_map() {
            keys::check_all(item, KEYS, warnings)?;
            url = item.get("url").ok_or_else(|| item.invalid("a webhook needs a `url`"))?;
            format = item.read("format", |it| {
                it.choice(&[("json", WebhookFormat::Json), ("slack", WebhookFormat::Slack)])
            })?;
        }
        let location = url.location.clone();
        Ok(Webhook { location, url: resolve(url, renderer).and_then(|url| url.name()), format })
    };
    manifest.settings.items_of("webhooks").iter().map(read).collect()
}
