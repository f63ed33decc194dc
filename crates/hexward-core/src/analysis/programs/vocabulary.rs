//! The words of the table language. docs/reference/commands.md explains those that describe a tool.

macro_rules! vocabulary {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum $name { $($(#[$about])* $variant,)* }

        impl $name {
            pub(crate) fn named(word: &str) -> Option<Self> {
                match word {
                    $($word => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

vocabulary! {
    /// Something that holds for a whole invocation.
    Trait {
        // What it brings about. `reads` and `only` take these back.
        DestroysWork = "destroys-work",
        RewritesHistory = "rewrites-history",
        Bulk = "bulk",
        Publishes = "publishes",
        ReadsSecrets = "reads-secrets",
        RaisesPrivilege = "raises-privilege",
        ChangesSystem = "changes-system",
        ChangesRemote = "changes-remote",
        Kills = "kills",
        RunsDownloadedCode = "runs-downloaded-code",
        Network = "network",
        Packages = "packages",
        GitRemote = "git-remote",
        Forge = "forge",
        /// It makes git commits or tags, which the user may want signed.
        Signs = "signs",
        /// It works through a daemon, a display or a terminal that the sandbox does not have.
        Outside = "outside",

        // How its arguments are read.
        NoFlags = "no-flags",
        /// `-name` is one flag, not four.
        LongFlags = "long-flags",
        /// The first argument is flags even without a dash.
        OldFlags = "old-flags",
        /// The first operand ends the flags.
        Stops = "stops",
        /// Its flags may also follow a subcommand.
        Inherits = "inherits",
        /// `+nightly` may stand before the subcommand.
        ToolchainWord = "toolchain-word",
        /// A command follows `--`.
        AfterDashes = "after-dashes",
        /// `NAME=value` may stand before the command.
        Assigns = "assigns",

        // What it starts.
        /// Without a script it runs its input as shell text.
        Shell = "shell",
        /// Without a script it runs its input as code.
        Interpreter = "interpreter",
        /// An allow rule for it covers the command that it starts.
        Runner = "runner",
        /// It adds names to the command that it starts.
        Feeds = "feeds",
        /// Any of its arguments may be a command that it starts.
        StartsAny = "starts-any",
        /// In place of a subcommand it takes the name of one of the project's dependencies.
        RunsDependencies = "runs-dependencies",
        /// Its arguments and its input may hold an editor's commands, of which `!` starts a shell.
        Editor = "editor",
        /// Its code starts the commands that stand in backticks.
        Backticks = "backticks",
        /// It is a script, and does the same when an interpreter starts it.
        Script = "script",
        /// Its operands only name what it tests or makes, so the risk model is not asked about them.
        PlainWork = "plain-work",
        /// It downloads the command that it starts, unless the project has it.
        Fetches = "fetches",
        /// Projects usually have it among their dependencies.
        Dependency = "dependency",
        /// It may run a program that its name does not tell.
        Steered = "steered",
        HidesProgram = "hides-program",
        /// It changes what later command names mean.
        Redefines = "redefines",

        // How it treats files.
        /// Without a file it acts on the working folder.
        Here = "here",
        Recursive = "recursive",
        InPlace = "in-place",
        /// The destination is the new name, never a folder to put it in.
        Onto = "onto",
        Symbolic = "symbolic",
        Packs = "packs",
        Unpacks = "unpacks",
        /// Its input is a patch.
        Patches = "patches",
        FollowsLinks = "follows-links",
        SkipsIgnored = "skips-ignored",
        SkipsHidden = "skips-hidden",
        SeesIgnored = "sees-ignored",
        SeesHidden = "sees-hidden",
        /// `host:path` names a file on another machine.
        RemotePaths = "remote-paths",
        SavesDownload = "saves-download",
        Sends = "sends",

        // What it prints.
        Downloads = "downloads",
        PassesLines = "passes-lines",
        RewritesLines = "rewrites-lines",
        PrintsNames = "prints-names",
        /// A number, hash or name, which no later program takes for a flag.
        PrintsToken = "prints-token",
        PrintsEnvironment = "prints-environment",

        // Programs with a language of their own.
        Find = "find",
        Parallel = "parallel",
        Makefile = "makefile",
        Git = "git",
        GitConfig = "git-config",
        GitCheckout = "git-checkout",
        GitReset = "git-reset",
        GitPull = "git-pull",
        GhApi = "gh-api",
        Hexward = "hexward",
        TakesSql = "takes-sql",
    }
}

vocabulary! {
    /// What an operand or a flag's value is.
    Role {
        Text = "text",

        // Files.
        Read = "read",
        List = "list",
        Search = "search",
        Walk = "walk",
        /// Listed, if it turns out to be a path that leaves the working folder.
        Maybe = "maybe",
        Write = "write",
        Append = "append",
        Edit = "edit",
        Erase = "erase",
        Touch = "touch",
        Make = "make",
        /// The pattern for the name of a temporary file.
        Template = "template",
        /// A folder that it writes into.
        Tree = "tree",
        /// A folder that it clears.
        Sweep = "sweep",
        Delete = "delete",
        Copy = "copy",
        Move = "move",
        Link = "link",
        Into = "into",
        Folder = "folder",
        /// A file that lists the files to read.
        Names = "names",
        Archive = "archive",
        Member = "member",
        Patch = "patch",
        Device = "device",
        Include = "include",
        Exclude = "exclude",
        ExcludeFolder = "exclude-folder",
        Glob = "glob",
        FileType = "file-type",

        // Things to run.
        Command = "command",
        /// The remaining words, joined into shell text.
        Joined = "joined",
        /// A string that is split into a command's first words.
        Split = "split",
        Script = "script",
        /// Shell text that it runs on the side, which ends an allow rule's match.
        Program = "program",
        /// A subcommand of the same program, with its arguments, as one text.
        Subcommand = "subcommand",
        /// A setting that may name a program.
        Setting = "setting",
        Code = "code",
        Run = "run",
        Module = "module",
        Task = "task",
        Package = "package",
        /// A package by name, folder or address.
        Source = "source",
        Placeholder = "placeholder",
        RemoteCommand = "remote-command",

        // The network.
        Url = "url",
        Host = "host",
        Login = "login",
        Port = "port",
        Method = "method",
        /// Text, or `@file`.
        Data = "data",
        Field = "field",
        SshOption = "ssh-option",
        Remote = "remote",

        // Small languages.
        Sed = "sed",
        Awk = "awk",
        AwkInput = "awk-input",
        Jq = "jq",
        Sql = "sql",
        SqlFile = "sql-file",
        Dd = "dd",
        Mode = "mode",
        Clock = "clock",
        Process = "process",
        Variable = "variable",
        SecretName = "secret-name",

        // git.
        GitConfig = "git-config",
        GitConfigFile = "git-config-file",
        GitSearch = "git-search",
        Pathspec = "pathspec",
        Revision = "revision",
        LineRange = "line-range",
        Stage = "stage",
        Restore = "restore",
        RestoreSource = "restore-source",
        Checkout = "checkout",
        Merge = "merge",
        Pick = "pick",
    }
}

impl Role {
    /// Whether it takes all the remaining words, flags among them.
    pub(crate) fn takes_the_rest(self) -> bool {
        matches!(self, Self::Command | Self::Joined | Self::RemoteCommand | Self::Module | Self::Split)
    }

    /// Whether a flag with such a value leaves a reading program a reading one.
    pub(crate) fn is_inert(self) -> bool {
        use Role::*;
        matches!(self, Text | Include | Exclude | ExcludeFolder | Glob | FileType | Port | Variable | List)
    }
}

/// A set of traits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Traits(u128);

impl Traits {
    /// What a program brings about, as opposed to how it is read.
    pub(crate) const CONSEQUENCES: Self = Self((1 << (Trait::Outside as u32 + 1)) - 1);

    pub(crate) fn has(self, one: Trait) -> bool {
        self.0 & (1 << one as u32) != 0
    }

    pub(crate) fn add(&mut self, one: Trait) {
        self.0 |= 1 << one as u32;
    }

    pub(crate) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub(crate) fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}
