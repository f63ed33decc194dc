//! The requests by which git and Git LFS fetch over HTTP.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::path;
use super::request::{Request, json_object};

const UPLOAD_PACK: &str = "application/x-git-upload-pack-request";

/// The repository that a request of git or Git LFS fetches from. None for a push, an upload or anything else.
pub(super) fn fetched_repository<'s, 'a>(
    request: &Request<'_>,
    segments: &'s [Cow<'a, str>],
) -> Option<&'s [Cow<'a, str>]> {
    /// With no other field, none can be taken for `operation`.
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Batch {
        operation: String,
        #[serde(rename = "objects")]
        _objects: Option<IgnoredAny>,
        #[serde(rename = "transfers")]
        _transfers: Option<IgnoredAny>,
        #[serde(rename = "ref")]
        _ref: Option<IgnoredAny>,
        #[serde(rename = "hash_algo")]
        _hash_algo: Option<IgnoredAny>,
    }
    let before = |ending: &str| {
        let (start, end) =
            segments.split_at_checked(segments.len().checked_sub(ending.matches('/').count())?)?;
        path::matches(ending, end, false).then_some(start)
    };
    let downloads =
        || request.body.and_then(json_object::<Batch>).is_some_and(|it| it.operation == "download");
    match (request.method, request.query()) {
        ("GET", "service=git-upload-pack") => before("/info/refs"),
        ("GET", "") => before("/info/lfs/objects/*").or_else(|| before("/gitlab-lfs/objects/*")),
        ("POST", "") if request.content_type == UPLOAD_PACK => before("/git-upload-pack"),
        ("POST", "") if request.content_type.ends_with("json") && downloads() => {
            before("/info/lfs/objects/batch")
        }
        _ => None,
    }
}
