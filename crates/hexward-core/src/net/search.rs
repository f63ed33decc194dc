//! Whether a GitHub search stays in one repository.

/// Several of these add up, so each further one widens a search.
const SCOPES: [&str; 5] = ["repo:", "org:", "user:", "owner:", "enterprise:"];

/// Refuses terms that could find anything outside the repository.
pub(super) fn judge(terms: &str, repository: &str) -> Result<(), String> {
    let own = format!("repo:{repository}").to_lowercase();
    // Whether its own scope, and an operator that could undo it, stand outside all brackets, and inside some.
    let (mut scoped, mut undone) = ([false; 2], [false; 2]);
    let mut depth = 0_usize;
    let mut is_balanced = terms.matches('"').count().is_multiple_of(2) && !terms.contains('\\');
    // A phrase in quotes is only text. It leaves a mark, so that no scope can be pieced together around it.
    let unquoted = terms.split('"').step_by(2).collect::<Vec<_>>().join("\"");
    for word in unquoted.replace('(', "( ").replace(')', " ) ").split_whitespace() {
        let level = usize::from(depth > 0);
        let note = |found: &mut [bool; 2]| found.get_mut(level).into_iter().for_each(|slot| *slot = true);
        match word {
            "OR" | "NOT" => note(&mut undone),
            ")" => (is_balanced, depth) = (is_balanced && depth > 0, depth.saturating_sub(1)),
            "(" => depth += 1,
            // As in `-(…)`.
            _ if word.ends_with('(') => (undone[1], depth) = (true, depth + 1),
            _ if word.eq_ignore_ascii_case(&own) => note(&mut scoped),
            _ => {}
        }
    }
    let lower = terms.to_lowercase();
    let mut words = lower.split(|c: char| c.is_whitespace() || "()\"".contains(c));
    let widens = words.any(|word| word != own && SCOPES.iter().any(|scope| word.contains(scope)));
    let is_confined = !undone[0] && (scoped[0] || scoped[1] && !undone[1]);
    match is_balanced && depth == 0 && is_confined && !widens {
        true => Ok(()),
        false => Err(format!("it is a search that `repo:{repository}` does not confine")),
    }
}
