//! find's expression: which files its actions get, and what they do to them.

use std::rc::Rc;
use std::sync::Arc;

use super::Call;
use crate::analysis::shell::{Found, Origin, Stream, Value, Walker};
use crate::analysis::{ArgKind, FileUse, Filter, Nature, Target};
use crate::glob::Case;
use crate::path::Access;

const MAX_PARENTHESES: usize = 16;
const MAX_NAMES: usize = 32;

const WITHOUT_VALUE: &[&str] = &[
    "-depth",
    "-d",
    "-xdev",
    "-mount",
    "-noleaf",
    "-daystart",
    "-follow",
    "-readable",
    "-writable",
    "-executable",
    "-nouser",
    "-nogroup",
    "-true",
    "-false",
    "-prune",
    "-quit",
    "-warn",
    "-nowarn",
    "-a",
    "-and",
    "-ignore_readdir_race",
    "--help",
    "--version",
];
const WITH_VALUE: &[&str] = &[
    "-path",
    "-ipath",
    "-wholename",
    "-iwholename",
    "-regex",
    "-iregex",
    "-regextype",
    "-lname",
    "-ilname",
    "-xtype",
    "-size",
    "-perm",
    "-user",
    "-group",
    "-uid",
    "-gid",
    "-links",
    "-inum",
    "-samefile",
    "-fstype",
    "-mindepth",
    "-used",
    "-mtime",
    "-atime",
    "-ctime",
    "-mmin",
    "-amin",
    "-cmin",
    "-anewer",
    "-cnewer",
    "-context",
];

enum Action {
    Print,
    /// It prints something other than names.
    Describe,
    Delete,
    /// It writes to the file at this argument.
    Write(usize),
    Start {
        words: std::ops::Range<usize>,
        elsewhere: bool,
    },
}

/// A reader of the expression. A filter is carried along to say which files get that far.
struct Expression<'a> {
    args: &'a [Value],
    next: usize,
    max_depth: Option<usize>,
    actions: Vec<(Action, Filter)>,
    is_understood: bool,
}

impl Walker<'_> {
    #[inline(never)]
    pub(super) fn find(&mut self, call: &mut Call<'_>) -> Stream {
        let args = call.args;
        let options = args
            .iter()
            .take_while(|arg| {
                matches!(arg.text(), "-H" | "-L" | "-P" | "-E" | "-x" | "-s" | "-O2" | "-O3" | "--")
            })
            .count();
        let is_root = |arg: &&Value| !arg.text().starts_with('-') && !matches!(arg.text(), "(" | "!");
        let start = options + args.iter().skip(options).take_while(is_root).count();
        let here = [Value::literal(".")];
        let named = args.get(options..start).filter(|roots| !roots.is_empty()).unwrap_or(&here);
        named.iter().for_each(|root| self.use_file(call.step, root, Access::List));
        let is_known = !call.step.files.iter().any(|file| matches!(file.target, Target::Hidden(_)));
        let roots: Vec<_> = call.step.files.iter().flat_map(FileUse::roots).cloned().collect();
        let is_relative = named.iter().any(|root| !root.text().starts_with('/'));
        for (at, arg) in args.iter().enumerate() {
            let kind = if arg.text().starts_with('-') {
                ArgKind::Flag
            } else if at < start {
                ArgKind::File
            } else {
                ArgKind::Value
            };
            call.mark(at, kind);
        }

        let mut expression =
            Expression { args, next: start, max_depth: None, actions: Vec::new(), is_understood: true };
        let picked = expression.alternatives(&Filter::default(), 0);
        let is_garbled = !expression.is_understood
            || expression.next < args.len()
            || named.iter().any(|root| root.text() == "{}");
        if is_garbled {
            call.step.caution = Some("has an expression that is not understood".to_owned());
        }
        if is_garbled || named.iter().any(|root| root.may_be_flag() && root.splits()) {
            call.step.nature = Nature::Runs;
        }
        if expression.actions.is_empty() {
            expression.actions.push((Action::Print, picked));
        }
        let mut output = Stream::Nothing;
        for (action, mut filter) in expression.actions {
            let top = if named.iter().all(|root| root.text() == ".") {
                std::mem::take(&mut filter.excluded_top)
            } else {
                Vec::new()
            };
            let filter = Arc::new(Filter { max_depth: expression.max_depth, excluded_top: top, ..filter });
            let is_placed = is_relative && !matches!(action, Action::Start { elsewhere: true, .. });
            let base = self.cwd().filter(|_| is_placed).map(|cwd| cwd.real().to_path_buf());
            self.spend(64 * roots.len());
            let found = is_known.then(|| Rc::new(Found { roots: roots.clone(), filter, base }));
            output = output.and(self.act(call, action, found));
        }
        output
    }

    fn act(&mut self, call: &mut Call<'_>, action: Action, found: Option<Rc<Found>>) -> Stream {
        let file = found.clone().map_or_else(Value::unknown, |found| Value::hole(Origin::Found(found)));
        match action {
            Action::Print => return found.map_or(Stream::Unknown, Stream::Names),
            Action::Describe => {}
            Action::Delete => {
                call.step.steer("-delete");
                self.remove(call.step, &file, false);
            }
            Action::Write(at) => {
                call.step.nature = call.step.nature.max(Nature::Edits);
                call.args.get(at).inspect(|list| self.use_file(call.step, list, Access::Write));
            }
            Action::Start { words, elsewhere } => {
                words.clone().for_each(|at| {
                    call.step.args.get_mut(at).into_iter().for_each(|arg| arg.kind = ArgKind::Passed)
                });
                let argv: Vec<_> = call
                    .args
                    .get(words.clone())
                    .unwrap_or_default()
                    .iter()
                    .map(|word| word.replaced("{}", &file))
                    .collect();
                self.apart(|walker| {
                    if elsewhere {
                        walker.state.folders = Rc::default();
                    }
                    walker.start(call, &argv, Some(words.start), false)
                });
            }
        }
        Stream::Unknown
    }
}

impl Expression<'_> {
    fn peek(&self) -> Option<&str> {
        self.args.get(self.next).map(Value::text)
    }

    /// Reads terms joined by `-o`, and returns the filter for the files that pass.
    fn alternatives(&mut self, incoming: &Filter, depth: usize) -> Filter {
        let start = self.next;
        let mut passed = self.terms(incoming, depth);
        // A later term gets only the files that the earlier ones turn down.
        let mut later = incoming.clone();
        let first: Vec<_> =
            self.args.get(start..self.next).unwrap_or_default().iter().take(4).map(Value::text).collect();
        later.is_rough |= match first.as_slice() {
            ["-name", name, "-prune"] => !leave_out(&format!("*/{name}"), &mut later),
            ["-path", path, "-prune"] => !leave_out(path, &mut later),
            _ => true,
        };
        while matches!(self.peek(), Some("-o" | "-or" | ",")) {
            self.next += 1;
            let other = self.terms(&later, depth);
            later.is_rough = true;
            let mut names = std::mem::take(&mut passed.names);
            if names.is_empty() || other.names.is_empty() || names.len() > MAX_NAMES {
                names.clear();
            } else {
                names.extend(other.names);
            }
            passed = Filter {
                names,
                only_folders: passed.only_folders && other.only_folders,
                is_rough: true,
                ..incoming.clone()
            };
        }
        passed
    }

    fn terms(&mut self, incoming: &Filter, depth: usize) -> Filter {
        let mut filter = incoming.clone();
        let mut negated = false;
        while let Some(word) =
            self.args.get(self.next).filter(|word| !matches!(word.text(), "-o" | "-or" | ","))
        {
            if word.text() == ")" && depth > 0 {
                break;
            }
            self.next += 1;
            match word.text() {
                "!" | "-not" => {
                    negated = !negated;
                    continue;
                }
                "(" if depth < MAX_PARENTHESES => {
                    let inner = self.alternatives(&filter, depth + 1);
                    self.next += 1;
                    filter = if negated { Filter { is_rough: true, ..filter } } else { inner };
                }
                "(" => {
                    // Without the grouping, nothing is known of which files an action gets.
                    self.is_understood = false;
                    filter = Filter::default();
                }
                primary => self.primary(primary, negated, &mut filter),
            }
            negated = false;
        }
        filter
    }

    fn primary(&mut self, primary: &str, negated: bool, filter: &mut Filter) {
        let value = self.args.get(self.next);
        let known = value.filter(|value| !value.is_hidden()).map(Value::text);
        let mut act = |action, values| {
            self.actions.push((action, filter.clone()));
            values
        };
        let values = match primary {
            "-print" | "-print0" => act(Action::Print, 0),
            "-ls" => act(Action::Describe, 0),
            "-printf" => act(Action::Describe, 1),
            "-delete" => act(Action::Delete, 0),
            "-fprint" | "-fprint0" | "-fls" => act(Action::Write(self.next), 1),
            "-fprintf" => act(Action::Write(self.next), 2),
            "-exec" | "-execdir" | "-ok" | "-okdir" => {
                let rest = self.args.get(self.next..).unwrap_or_default();
                let is_end = |at: &usize| match rest.get(*at).map(Value::text) {
                    Some("+") => {
                        at.checked_sub(1).and_then(|at| rest.get(at)).is_some_and(|word| word.text() == "{}")
                    }
                    word => word == Some(";"),
                };
                let length = (0..rest.len()).find(is_end).unwrap_or(rest.len());
                act(
                    Action::Start {
                        words: self.next..self.next + length,
                        elsewhere: primary.ends_with("dir"),
                    },
                    length + 1,
                )
            }
            "-name" | "-iname" => {
                match (known, negated) {
                    (Some(name), false) => {
                        filter.names = vec![(
                            name.to_owned(),
                            if primary == "-name" { Case::Exact } else { Case::Ignored },
                        )]
                    }
                    (Some(name), true) if filter.excluded.len() < MAX_NAMES => {
                        filter.excluded.push(name.to_owned())
                    }
                    _ => {}
                }
                1
            }
            "-type" => {
                filter.only_folders |= !negated && known == Some("d");
                1
            }
            "-maxdepth" => {
                self.max_depth = known.and_then(|depth| depth.parse().ok());
                1
            }
            "-path" | "-wholename"
                if negated && known.is_some_and(|path| path.ends_with("/*") && leave_out(path, filter)) =>
            {
                1
            }
            "-empty" => {
                (filter.only_empty, filter.is_rough) = (filter.only_empty || !negated, true);
                0
            }
            "-mindepth" if known == Some("1") => 1,
            _ if WITH_VALUE.contains(&primary) || primary.starts_with("-newer") => {
                filter.is_rough = true;
                1
            }
            _ => {
                self.is_understood &= WITHOUT_VALUE.contains(&primary);
                filter.is_rough |= !matches!(primary, "-depth" | "-xdev" | "-a" | "-and");
                0
            }
        };
        self.is_understood &=
            values == 0 || !value.is_some_and(|value| value.splits() && value.may_be_flag());
        self.next += values;
    }
}

/// Leaves out the folder that `./name` or `*/name` stands for, and tells whether the pattern is that simple.
fn leave_out(path: &str, filter: &mut Filter) -> bool {
    let is_name = |name: &&str| !name.contains(['/', '*', '?', '[', '\0']);
    let path = path.trim_end_matches("/*");
    let (list, name) = match path.strip_prefix("./") {
        Some(name) => (&mut filter.excluded_top, Some(name)),
        None => (&mut filter.excluded_folders, path.strip_prefix("*/")),
    };
    name.filter(is_name).filter(|_| list.len() < MAX_NAMES).map(|name| list.push(name.to_owned())).is_some()
}
