//! What a call changed, as the log's views show it.

use crate::fixture::Project;

#[test]
fn the_log_and_its_report_name_the_files_as_text() {
    let project = Project::with("mkdir src; echo one >src/a; echo two >src/b");
    project.script(r"rm -r src; echo x >$'<img src=x>\e[2J'");
    let shown = project.run(&["audit", "show", "--all"]).ok();
    assert!(
        shown.contains(&project.fill("deleted   {W}/src (2 inside)")) && !shown.contains('\x1b'),
        "{shown}"
    );
    assert!(shown.contains(&format!("call {}", project.latest())), "{shown}");
    let page = project.run(&["audit", "report"]).ok();
    assert!(page.contains(&project.fill("deleted   {W}/src (2 inside)")), "{page}");
    assert!(page.contains("&lt;img src=x&gt;") && !page.contains("<img"), "{page}");
}
