//! The cases that every back end must pass. One C program, the probe, makes each attempt in whichever guest.
//!
//! A back end joins with an [`Engine`] and a line `conformance!(Type, #[ignore = "..."])`.

pub mod files;
pub mod network;
pub mod processes;
mod rig;
pub mod secrets;
pub mod terms;
pub mod undo;
pub mod work;

use std::sync::OnceLock;

use hexward_testkit::Scratch;
use serde_json::Value;

pub use self::rig::{CANARY, HEXWARD, Rig};

/// What a back end's commands find around them.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(dead_code, reason = "which back ends are tested depends on the features")]
pub enum Guest {
    /// The host's own programs, with bash, git and cc.
    Host,
    /// Linux, with `sh` and little else.
    Minimal,
    /// One WASI module, with no sockets or processes.
    Wasi,
}

/// A back end's fixture. Dropping it stops whatever it started.
pub trait Engine: Sized {
    /// For `--backend`.
    const NAME: &str;
    const GUEST: Guest;
    /// Whether hexward makes or judges each write itself.
    const SEES_WRITES: bool = false;
    /// The guarantees that it refuses by name, if a policy asks for them.
    fn unenforced() -> Vec<&'static str> {
        Vec::new()
    }

    /// Starts what it needs. The value is what the user's settings hold under `sandbox`.
    fn start(scratch: &mut Scratch) -> (Self, Value);

    /// Settings under `sandbox` that name an engine which is not there, and words that the remedy must have.
    fn missing() -> Option<(Value, &'static str)>;

    /// A program through which hexward is started.
    fn wrapper(&self) -> Option<&std::path::Path> {
        None
    }

    /// Its containers, machines and the like that still exist for this scratch home.
    fn leftovers(&self, _: &Scratch) -> Vec<String> {
        Vec::new()
    }
}

/// The limits that need a cgroup which this user cannot make.
pub fn limits_without_cgroup() -> Vec<&'static str> {
    static REPORT: OnceLock<String> = OnceLock::new();
    let report = REPORT.get_or_init(|| Scratch::new(HEXWARD).run(&["doctor", "--backend", "native"]).stdout);
    ["memory-limit", "process-limit"].into_iter().filter(|name| report.contains(name)).collect()
}

/// Makes one test of each case, with the given attributes.
macro_rules! conformance {
    ($engine:ty $(, #[$attribute:meta])?) => {
        conformance!(@each $engine, [$(#[$attribute])?],
            files::ordinary_files_work_and_belong_to_the_user,
            files::denied_files_and_the_home_folder_cannot_be_read,
            files::protected_files_cannot_be_changed,
            files::protected_names_cannot_be_created,
            files::what_a_nested_repository_runs_cannot_be_changed,
            files::a_secret_does_not_open_the_read_only_folder_around_it,
            files::a_password_behind_a_linked_folder_is_scrubbed,
            network::a_listed_port_is_reached_and_no_other,
            network::credentials_stay_outside,
            processes::streams_statuses_and_records_pass_through,
            processes::the_time_limit_ends_a_command,
            processes::a_killed_command_leaves_nothing,
            secrets::secret_files_read_as_empty_with_no_rule,
            secrets::a_hidden_file_is_never_saved_over,
            secrets::allow_read_gives_the_real_file,
            secrets::a_commands_own_file_is_open_until_somebody_changes_it,
            secrets::patterns_and_folders_of_credential_files_are_hidden,
            secrets::git_neither_fails_nor_stages_a_stand_in,
            secrets::what_the_host_replaces_meanwhile_stays_hidden,
            terms::limits_hold_or_are_refused_by_name,
            terms::the_strict_profile_holds_or_is_refused_by_name,
            terms::a_missing_engine_gets_its_remedy,
            undo::changes_are_listed_and_taken_back,
            undo::what_cannot_be_saved_is_not_lost,
            undo::a_kill_loses_nothing,
            work::everyday_work_runs,
        );
    };
    (@each $engine:ty, $attributes:tt, $($area:ident::$case:ident,)*) => {
        $(conformance!(@one $engine, $attributes, $area, $case);)*
    };
    (@one $engine:ty, [$($attribute:tt)*], $area:ident, $case:ident) => {
        #[test]
        $($attribute)*
        fn $case() {
            $crate::suite::$area::$case::<$engine>();
        }
    };
}
