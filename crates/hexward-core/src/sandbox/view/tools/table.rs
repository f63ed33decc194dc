//! What each development tool keeps in the home folder.
//!
//! A location is a list of alternatives, of which the first that applies is the one:
//!
//! | Written | Means |
//! |---|---|
//! | `$NAME`, `$NAME/below` | Where a variable points |
//! | `@key` | Where that key in the tool's settings points |
//! | `^name` | An entry of the worktree, or of a folder above it |
//! | `.`, `./below` | The tool's `home` |
//! | `~/below` | In the user's home. `~/.cache` and the like follow their XDG variables; `$HOME/.cache` does not |
//!
//! Of several that begin with `~`, it is the first that exists, or else the first.

use super::Place::{Cache, Credentials, Installed, Logins, Private, Settings, Told};
use super::Tool;
use crate::sandbox::scrub::Format::{Json, Lines, Properties, Script, Xml, Yaml};

const TOOL: Tool = Tool { program: "", also: &[], manifests: &[], home: "", places: &[] };

const NODE: &[&str] = &["node", "npm", "npx", "pnpm", "pnpx", "yarn", "bun", "bunx", "corepack"];
const PYTHON: &[&str] = &["python", "pip", "pipx", "pytest", "uv", "uvx", "poetry", "tox", "nox"];
const PYTHON_PROJECT: &[&str] = &["pyproject.toml", "requirements.txt", "setup.py", "Pipfile"];
const GRADLE_PROJECT: &[&str] =
    &["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];

#[rustfmt::skip]
pub(super) const TOOLS: &[Tool] = &[
    // Node
    Tool { program: "npm", also: NODE, manifests: &["package.json"], home: "$npm_config_cache $NPM_CONFIG_CACHE @cache ~/.npm", places: &[
        Settings("$npm_config_userconfig $NPM_CONFIG_USERCONFIG ~/.npmrc", Lines),
        Private("."), Cache("./_cacache"), Cache("./_npx"), Cache("./_prebuilds"),
    ] },
    Tool { program: "pnpm", also: &["pnpx"], manifests: &["pnpm-lock.yaml", "pnpm-workspace.yaml"],
        home: "$pnpm_config_store_dir $npm_config_store_dir @store-dir @storeDir ^.pnpm-store $PNPM_HOME/store ~/.local/share/pnpm/store", places: &[
        Settings("$npm_config_userconfig $NPM_CONFIG_USERCONFIG ~/.npmrc", Lines),
        Settings("~/.config/pnpm/rc", Lines), Settings("~/.config/pnpm/config.yaml", Yaml),
        // It would take the store for one on another disk, and begin a new one in the project.
        Told("~/.config/pnpm/rc", "store-dir="), Told("~/.config/pnpm/config.yaml", "storeDir: "),
        Cache("."), Cache("@cache-dir @cacheDir ~/.cache/pnpm"), Private("~/.local/state/pnpm"),
        Cache("$PNPM_HOME/.tools ~/.local/share/pnpm/.tools"),
        Credentials("~/.config/pnpm/auth.ini"),
    ] },
    Tool { program: "yarn", also: &["yarnpkg"], manifests: &["yarn.lock"], places: &[
        Settings("~/.yarnrc", Lines), Settings("~/.yarnrc.yml", Yaml),
        Cache("$YARN_CACHE_FOLDER @cache-folder @cacheFolder ~/.cache/yarn"), Private("~/.yarn"),
        Cache("$YARN_GLOBAL_FOLDER @globalFolder $XDG_DATA_HOME/yarn/berry ~/.yarn/berry"),
    ], ..TOOL },
    Tool { program: "bun", also: &["bunx"], manifests: &["bun.lock", "bun.lockb"], places: &[
        Settings("$XDG_CONFIG_HOME/.bunfig.toml ~/.bunfig.toml", Lines),
        Cache("$BUN_INSTALL_CACHE_DIR $BUN_INSTALL/install/cache $XDG_CACHE_HOME/.bun/install/cache ~/.bun/install/cache"),
    ], ..TOOL },
    Tool { program: "deno", manifests: &["deno.json", "deno.jsonc", "deno.lock"], home: "$DENO_DIR ~/.cache/deno", places: &[
        Private("."), Cache("./npm"), Cache("./remote"), Cache("./deps"),
    ], ..TOOL },
    Tool { also: NODE, manifests: &["package.json"], places: &[
        Cache("$COREPACK_HOME ~/.cache/node/corepack"), Cache("~/.cache/node-gyp"),
        Cache("$CYPRESS_CACHE_FOLDER ~/.cache/Cypress"), Cache("$PUPPETEER_CACHE_DIR $HOME/.cache/puppeteer"),
        Cache("$electron_config_cache ~/.cache/electron"), Cache("$HOME/.cache/prisma"),
        // Frameworks write these as they start, and some end if they cannot.
        Private("~/.config/configstore"), Private("~/.config/astro"), Private("~/.config/gatsby"), Private("~/.config/Cypress"),
        Private("~/.config/nextjs-nodejs"), Private("~/.config/.wrangler"), Private("~/.storybook"), Private("~/.expo"),
    ], ..TOOL },
    Tool { also: &["playwright", "node", "npx", "python", "pytest"], manifests: &["package.json", "pyproject.toml", "requirements.txt"], places: &[
        Cache("$PLAYWRIGHT_BROWSERS_PATH ~/.cache/ms-playwright"), Cache("$SE_CACHE_PATH $HOME/.cache/selenium"),
        // Its MCP server and its command line keep browser profiles, with their cookies, beside the browsers.
        Logins("$PLAYWRIGHT_BROWSERS_PATH/mcp-* $PLAYWRIGHT_BROWSERS_PATH/daemon ~/.cache/ms-playwright/mcp-* ~/.cache/ms-playwright/daemon"),
    ], ..TOOL },

    // Python
    Tool { also: PYTHON, manifests: PYTHON_PROJECT, places: &[
        Settings("~/.config/pip/pip.conf", Lines), Settings("~/.pip/pip.conf", Lines), Settings("$PIP_CONFIG_FILE", Lines),
        Settings("/etc/pip.conf", Lines), Cache("$PIP_CACHE_DIR @cache-dir ~/.cache/pip"), Installed("$VIRTUAL_ENV"),
        Private("~/.local/share/virtualenv"), Private("$MPLCONFIGDIR ~/.config/matplotlib"), Private("$IPYTHONDIR ~/.ipython"),
        Credentials("~/.pypirc"),
    ], ..TOOL },
    Tool { program: "uv", also: &["uvx"], manifests: &["uv.lock"], places: &[
        Settings("$UV_CONFIG_FILE ~/.config/uv/uv.toml", Lines), Settings("/etc/uv/uv.toml", Lines),
        Settings("~/.config/uv/.python-version", Lines), Cache("$UV_CACHE_DIR @cache-dir ~/.cache/uv"),
        Installed("$UV_PYTHON_INSTALL_DIR ~/.local/share/uv/python"), Cache("$UV_PYTHON_INSTALL_DIR ~/.local/share/uv/python"),
        Installed("$UV_TOOL_DIR ~/.local/share/uv/tools"), Cache("$UV_TOOL_DIR ~/.local/share/uv/tools"),
        Credentials("$UV_CREDENTIALS_DIR ~/.local/share/uv/credentials"),
    ], ..TOOL },
    Tool { program: "poetry", manifests: &["poetry.lock", "pyproject.toml"], places: &[
        Settings("$POETRY_CONFIG_DIR/config.toml ~/.config/pypoetry/config.toml", Lines),
        Cache("$POETRY_CACHE_DIR @cache-dir ~/.cache/pypoetry"), Cache("$POETRY_VIRTUALENVS_PATH @virtualenvs.path"),
        Installed("$POETRY_DATA_DIR $POETRY_HOME ~/.local/share/pypoetry"),
        Credentials("$POETRY_CONFIG_DIR/auth.toml ~/.config/pypoetry/auth.toml"),
    ], ..TOOL },
    Tool { program: "pipenv", manifests: &["Pipfile"], places: &[
        Cache("$WORKON_HOME ~/.local/share/virtualenvs"), Cache("$PIPENV_CACHE_DIR ~/.cache/pipenv"),
    ], ..TOOL },
    Tool { program: "pdm", manifests: &["pdm.lock"], places: &[
        Settings("$PDM_CONFIG_FILE ~/.config/pdm/config.toml", Lines), Cache("$PDM_CACHE_DIR @cache_dir ~/.cache/pdm"),
        Cache("@venv.location ~/.local/share/pdm/venvs"), Private("~/.local/state/pdm"),
    ], ..TOOL },
    Tool { program: "hatch", places: &[
        Private("~/.config/hatch"), Settings("$HATCH_CONFIG ~/.config/hatch/config.toml", Lines),
        Cache("$HATCH_DATA_DIR ~/.local/share/hatch"), Cache("$HATCH_CACHE_DIR ~/.cache/hatch"),
    ], ..TOOL },
    Tool { also: &["conda", "mamba", "micromamba"], manifests: &["environment.yml"], places: &[
        Settings("$CONDARC ~/.condarc", Yaml), Private("~/.conda"), Cache("~/.conda/envs"), Cache("~/.conda/pkgs"),
    ], ..TOOL },
    Tool { also: &["pre-commit", "prek"], manifests: &[".pre-commit-config.yaml"], places: &[
        Cache("$PRE_COMMIT_HOME ~/.cache/pre-commit"), Cache("$PREK_HOME ~/.cache/prek"),
    ], ..TOOL },

    // Rust
    Tool { program: "cargo", manifests: &["Cargo.toml"], home: "$CARGO_HOME ~/.cargo", places: &[
        Settings("./config.toml", Lines), Settings("./config", Lines), Private("."), Cache("./registry"), Cache("./git"),
        Credentials("$CARGO_HOME/credentials.toml ~/.cargo/credentials.toml $CARGO_HOME/credentials ~/.cargo/credentials"),
    ], ..TOOL },
    Tool { program: "sccache", places: &[Cache("$SCCACHE_DIR ~/.cache/sccache")], ..TOOL },

    // Go
    Tool { program: "go", also: &["golangci-lint"], manifests: &["go.mod", "go.work"], home: "$GOPATH @GOPATH ~/go", places: &[
        Settings("$GOENV ~/.config/go/env", Lines), Private("."),
        Cache("$GOMODCACHE @GOMODCACHE ./pkg/mod"), Cache("./pkg/sumdb"), Cache("$GOCACHE @GOCACHE ~/.cache/go-build"),
        Cache("$GOLANGCI_LINT_CACHE ~/.cache/golangci-lint"),
    ] },

    // Java
    Tool { program: "java", also: &["mvn", "mvnw", "gradle", "gradlew"], manifests: &["pom.xml", "build.gradle", "build.gradle.kts"], home: "~/.m2", places: &[
        Settings("./settings.xml", Xml), Settings("./toolchains.xml", Xml), Private("."),
        Cache("@localRepository ./repository"), Cache("$MAVEN_USER_HOME/wrapper ./wrapper"),
        Credentials("~/.m2/settings.xml ~/.m2/settings-security.xml"),
    ] },
    Tool { program: "gradle", also: &["gradlew"], manifests: GRADLE_PROJECT, home: "$GRADLE_USER_HOME ~/.gradle", places: &[
        Settings("./gradle.properties", Properties),
        Settings("./init.gradle", Script), Settings("./init.gradle.kts", Script), Settings("./init.d", Script),
        Private("."), Cache("./caches/modules-2"), Cache("./wrapper"), Cache("./jdks"), Private("~/.local/share/kotlin"),
        Credentials("$GRADLE_USER_HOME/gradle.properties ~/.gradle/gradle.properties"),
    ] },
    Tool { also: &["sbt", "mill", "scala"], manifests: &["build.sbt"], places: &[
        Cache("$COURSIER_CACHE ~/.cache/coursier"), Private("~/.sbt"), Cache("~/.sbt/boot"),
        Private("~/.ivy2"), Cache("~/.ivy2/cache"), Cache("~/.ivy2/local"),
    ], ..TOOL },

    // Ruby
    Tool { program: "gem", also: &["ruby", "bundle", "rake", "rails"], manifests: &["Gemfile"], home: "$BUNDLE_USER_HOME ~/.bundle", places: &[
        Settings("~/.gemrc", Yaml), Settings("~/.config/gem/gemrc", Yaml), Settings("$BUNDLE_USER_CONFIG ./config", Yaml),
        Private("."), Cache("$BUNDLE_USER_CACHE ./cache"), Cache("$BUNDLE_PATH @BUNDLE_PATH"),
        Cache("$GEM_HOME"), Cache("~/.local/share/gem ~/.gem"), Cache("$GEM_SPEC_CACHE"),
        Installed("$RBENV_ROOT ~/.rbenv"), Installed("$rvm_path ~/.rvm"), Installed("~/.rubies"),
        Credentials("~/.gem/credentials ~/.local/share/gem/credentials"),
        Logins("~/.gem/gemfury ~/.gem/geminabox ~/.gem/nexus $RBENV_ROOT/vars ~/.rbenv/vars"),
    ] },

    // PHP
    Tool { program: "composer", also: &["php"], manifests: &["composer.json"], home: "$COMPOSER_HOME ~/.config/composer ~/.composer", places: &[
        Settings("./config.json", Json), Private("."), Installed("./vendor"),
        Cache("$COMPOSER_CACHE_DIR $COMPOSER_HOME/cache ~/.cache/composer ~/.composer/cache"),
        Credentials("$COMPOSER_HOME/auth.json ~/.config/composer/auth.json ~/.composer/auth.json"),
    ] },

    // .NET
    Tool { program: "dotnet", also: &["nuget"], manifests: &[".csproj", ".fsproj", ".vbproj", ".sln", ".slnx"], places: &[
        Private("~/.nuget"), Private("~/.nuget/NuGet"), Settings("~/.nuget/NuGet/NuGet.Config", Xml),
        Cache("$NUGET_PACKAGES ~/.nuget/packages"), Cache("$NUGET_HTTP_CACHE_PATH"), Cache("~/.local/share/NuGet"),
        Installed("$DOTNET_ROOT"), Cache("$DOTNET_CLI_HOME/.dotnet ~/.dotnet"), Private("~/.templateengine"), Private("~/.aspnet"),
        // The certificate store holds the private key of the development server.
        Credentials("$DOTNET_CLI_HOME/.dotnet/corefx ~/.dotnet/corefx ~/.microsoft/usersecrets"),
    ], ..TOOL },

    // Version managers
    Tool { also: &["rustup"], manifests: &["rust-toolchain.toml", "rust-toolchain"], places: &[Installed("$RUSTUP_HOME ~/.rustup")], ..TOOL },
    Tool { also: &["pyenv"], manifests: &[".python-version"], places: &[Installed("$PYENV_ROOT ~/.pyenv")], ..TOOL },
    Tool { also: &["nvm", "fnm", "volta", "nodenv", "corepack"], places: &[
        Installed("$NVM_DIR ~/.nvm"), Installed("$FNM_DIR ~/.local/share/fnm"), Installed("$VOLTA_HOME ~/.volta"),
        Installed("$NODENV_ROOT ~/.nodenv"), Logins("$NODENV_ROOT/vars ~/.nodenv/vars $NODENV_ROOT/versions/*/etc/npmrc ~/.nodenv/versions/*/etc/npmrc"),
        Logins("$NVM_DIR/versions/*/*/etc/npmrc ~/.nvm/versions/*/*/etc/npmrc"),
        Logins("$FNM_DIR/node-versions/*/installation/etc/npmrc ~/.local/share/fnm/node-versions/*/installation/etc/npmrc"),
    ], ..TOOL },
    Tool { also: &["asdf"], manifests: &[".tool-versions"], places: &[
        Settings("~/.tool-versions", Lines), Settings("$ASDF_CONFIG_FILE ~/.asdfrc", Lines), Installed("$ASDF_DATA_DIR ~/.asdf"),
        Logins("$ASDF_DATA_DIR/installs/nodejs/*/etc/npmrc ~/.asdf/installs/nodejs/*/etc/npmrc"),
    ], ..TOOL },
    Tool { program: "mise", manifests: &["mise.toml", ".mise.toml", "mise.local.toml", ".mise.local.toml", ".mise", "mise", ".tool-versions"],
        home: "$MISE_STATE_DIR ~/.local/state/mise", places: &[
        Settings("$MISE_GLOBAL_CONFIG_FILE $MISE_CONFIG_DIR/config.toml ~/.config/mise/config.toml", Lines),
        Settings("$MISE_CONFIG_DIR/conf.d ~/.config/mise/conf.d", Lines),
        Installed("$MISE_DATA_DIR ~/.local/share/mise"), Cache("$MISE_DATA_DIR ~/.local/share/mise"),
        Private("."), Cache("./trusted-configs"), Cache("./ignored-configs"),
        Logins("$MISE_DATA_DIR/installs/node/*/etc/npmrc ~/.local/share/mise/installs/node/*/etc/npmrc"),
    ], ..TOOL },
    Tool { program: "direnv", manifests: &[".envrc"], home: "$DIRENV_CONFIG ~/.config/direnv", places: &[
        Settings("./direnv.toml", Lines), Settings("./direnvrc", Script), Settings("./lib", Script), Settings("~/.direnvrc", Script),
        Cache("~/.local/share/direnv"),
    ], ..TOOL },

    // What no project changes.
    Tool { places: &[
        Installed("$JAVA_HOME"), Installed("$SDKMAN_DIR/candidates ~/.sdkman/candidates"), Installed("~/.jdks"),
        Installed("$ANDROID_HOME"), Installed("$GOROOT ~/.go"), Installed("~/.local/lib"),
        Installed("$PIPX_HOME/shared ~/.local/share/pipx/shared ~/.local/pipx/shared"),
        Installed("$BUN_INSTALL/install/global ~/.bun/install/global"), Installed("~/.config/yarn/global"),
        Installed("$CLAUDE_CONFIG_DIR/plugins/cache ~/.claude/plugins/cache"),
        Logins("$CLAUDE_CONFIG_DIR/plugins/cache/*/*/*/.env ~/.claude/plugins/cache/*/*/*/.env"),
        Settings("/etc/npmrc", Lines), Settings("/etc/environment", Lines), Settings("~/.editorconfig", Lines),
    ], ..TOOL },
];
