//! Tokens that announce themselves by a prefix.

use super::scan::{Finding, Input};

const MAX_TOKEN: usize = 16 * 1024;

#[derive(Clone, Copy)]
enum Body {
    /// Letters and digits.
    Plain,
    /// Capitals and digits, of exactly the stated length.
    Capitals,
    /// Letters, digits, `-` and `_`.
    Dashed,
    /// As `Dashed`, with dots between parts.
    Dotted,
    /// A JSON web token: three dotted parts.
    Jwt,
}

use Body::{Capitals, Dashed, Dotted, Jwt, Plain};

/// Prefix, what follows it, and the least length of that.
const SHAPES: &[(&str, Body, usize)] = &[
    ("ghp_", Plain, 20), // GitHub
    ("gho_", Plain, 20),
    ("ghu_", Plain, 20),
    ("ghs_", Dotted, 20),
    ("ghr_", Plain, 20),
    ("github_pat_", Dashed, 22),
    ("glpat-", Dotted, 20), // GitLab
    ("glrt-", Dotted, 20),
    ("gldt-", Dashed, 20),
    ("AKIA", Capitals, 16), // AWS
    ("ASIA", Capitals, 16),
    ("AIza", Dashed, 30), // Google
    ("ya29.", Dotted, 20),
    ("GOCSPX-", Dashed, 20),
    ("sk-ant-", Dashed, 16), // Anthropic, OpenAI and their like
    ("sk-proj-", Dashed, 16),
    ("sk-", Dashed, 20),
    ("sk_live_", Plain, 16), // Stripe
    ("sk_test_", Plain, 16),
    ("rk_live_", Plain, 16),
    ("whsec_", Plain, 24),
    ("xoxb-", Dashed, 10), // Slack
    ("xoxp-", Dashed, 10),
    ("xoxa-", Dashed, 10),
    ("xoxs-", Dashed, 10),
    ("xapp-", Dashed, 20),
    ("npm_", Plain, 30),
    ("pypi-AgE", Dashed, 30),
    ("hf_", Plain, 30),   // Hugging Face
    ("gsk_", Plain, 40),  // Groq
    ("hvs.", Dashed, 24), // Vault
    ("hvb.", Dashed, 24),
    ("dop_v1_", Plain, 40), // DigitalOcean
    ("dckr_pat_", Dashed, 20),
    ("shpat_", Plain, 30), // Shopify
    ("SG.", Dotted, 60),   // SendGrid
    ("lin_api_", Plain, 30),
    ("AGE-SECRET-KEY-", Plain, 50),
    ("hxw_", Dotted, 40), // hexward's own service
    ("eyJ", Jwt, 30),
];

/// For each first byte, the second bytes that some prefix has: most positions fail this one test.
#[allow(clippy::indexing_slicing, reason = "evaluated at compile time")]
static OPENINGS: [u128; 256] = {
    let mut table = [0; 256];
    let mut index = 0;
    while index < SHAPES.len() {
        let prefix = SHAPES[index].0.as_bytes();
        table[prefix[0] as usize] |= 1 << prefix[1];
        index += 1;
    }
    table
};

#[inline]
pub(super) fn may_open(first: u8, second: Option<u8>) -> bool {
    let seconds = OPENINGS.get(usize::from(first)).zip(second);
    seconds.and_then(|(seconds, second)| seconds.checked_shr(second.into())).is_some_and(|bits| bits & 1 == 1)
}

pub(super) fn token(input: Input<'_>, start: usize) -> Option<Finding> {
    if !starts_word(input, start) {
        return None;
    }
    let text = input.from(start);
    let &(prefix, body, least) = SHAPES.iter().find(|(prefix, ..)| text.starts_with(prefix.as_bytes()))?;
    let body_start = start + prefix.len();
    let end = input.run(body_start, MAX_TOKEN, |byte| body.admits(byte));
    if input.awaits(end) {
        return (end > body_start).then_some(Finding::Undecided(start));
    }
    let end = input.run_back(end, end - body_start, |byte| byte == b'.');
    let tail = input.slice(body_start..end);
    let fits = match body {
        Capitals => tail.len() == least && !tail.iter().any(u8::is_ascii_lowercase),
        Jwt => tail.iter().filter(|&&byte| byte == b'.').count() >= 2,
        // `sk-` also starts ordinary hyphenated words, whose parts are short.
        _ if prefix == "sk-" => tail.split(|byte| b"-_".contains(byte)).any(|part| part.len() >= 16),
        Plain | Dashed | Dotted => true,
    };
    Finding::of(start..end, fits && tail.len() >= least)
}

impl Body {
    fn admits(self, byte: u8) -> bool {
        byte.is_ascii_alphanumeric()
            || match self {
                Plain | Capitals => false,
                Dashed => matches!(byte, b'-' | b'_'),
                Dotted | Jwt => matches!(byte, b'-' | b'_' | b'.'),
            }
    }
}

/// A word also starts after an escape (`\n`, `%3D`) or a colour code, though those end in a letter.
fn starts_word(input: Input<'_>, start: usize) -> bool {
    match input.slice(0..start) {
        [.., b'\\', _] | [.., b'%', _, _] => true,
        [.., b'm' | b'K'] => {
            let code = input.run_back(start - 1, 16, |byte| byte.is_ascii_digit() || byte == b';');
            input.slice(0..code).ends_with(b"[")
        }
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    }
}
