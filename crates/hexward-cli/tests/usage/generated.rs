//! The completions and the manual page, in the programs that read them.

use hexward_testkit::Scratch;

use crate::scratch;

fn with_output(args: &[&str], file: &str) -> Scratch {
    let scratch = scratch();
    scratch.write(file, scratch.run(args).ok());
    scratch
}

#[test]
fn bash_completes_commands_options_and_values() {
    let scratch = with_output(&["completions", "bash"], "completions");
    let complete = |line: &str| {
        scratch.sh(&format!(
            r#"source completions; COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _hexward hexward "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[*]}}""#
        ))
    };
    assert_eq!(complete("hexward audit ver"), "verify");
    assert_eq!(complete("hexward audit show --si"), "--since");
    assert_eq!(complete("hexward install c"), "claude codex copilot");
    assert_eq!(complete("hexward run --mode acc"), "accept_edits accept_all");
    assert_eq!(complete("hexward tenant token --role ap"), "approver");
    assert_eq!(complete("hexward se"), "serve");
}

#[test]
#[ignore = "needs fish and zsh; run scripts/test-services"]
fn fish_and_zsh_take_their_completions() {
    let fish = with_output(&["completions", "fish"], "completions");
    assert_eq!(
        fish.sh("fish -c 'source completions; complete -C \"hexward audit ver\"' | cut -f1"),
        "verify"
    );
    let zsh = with_output(&["completions", "zsh"], "functions/_hexward");
    let load = "fpath+=$PWD/functions; autoload -U compinit; compinit -u; autoload +X _hexward && echo $_comps[hexward]";
    assert_eq!(zsh.sh(&format!("zsh -fc '{load}'")), "_hexward");
}

#[test]
#[ignore = "needs mandoc; run scripts/test-services"]
fn the_manual_page_is_sound_and_keeps_its_examples_as_typed() {
    let scratch = with_output(&["man"], "hexward.1");
    assert_eq!(scratch.sh("mandoc -T lint -W error hexward.1"), "");
    let page = scratch.sh(r"mandoc -T utf8 hexward.1 | sed 's/.\x08//g'");
    for part in [
        "HEXWARD AUDIT VERIFY",
        "--bundle",
        "HEXWARD TENANT REVOKE",
        "--tls-cert",
        "  hexward check -- 'git -C . push --force'\n",
        "EXIT STATUS",
    ] {
        assert!(page.contains(part), "{part:?} is not in:\n{page}");
    }
}
