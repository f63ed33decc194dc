//! What `doctor` is told about the sandbox.

/// One thing that this machine can or cannot enforce.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checkup {
    /// What was examined.
    pub subject: &'static str,
    /// What was found.
    pub message: String,
    /// How to mend it, if something is amiss.
    pub advice: Option<String>,
    /// Whether no command can run until it is mended.
    pub is_fatal: bool,
}

#[cfg(target_os = "linux")]
impl Checkup {
    pub(crate) fn sound(subject: &'static str, message: impl Into<String>) -> Self {
        Self { subject, message: message.into(), advice: None, is_fatal: false }
    }

    pub(crate) fn weak(subject: &'static str, message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..Self::sound(subject, message) }
    }

    pub(crate) fn fatal(
        subject: &'static str,
        message: impl Into<String>,
        advice: impl Into<String>,
    ) -> Self {
        Self { is_fatal: true, ..Self::weak(subject, message, advice) }
    }
}
