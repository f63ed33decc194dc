//! Which variables a command gets, and who is told of the rest.

use serde_json::json;

use crate::scratch;

#[test]
fn plain_variables_pass_and_the_rest_are_named_in_the_log_and_after_a_failure() {
    let mut scratch = scratch();
    let withheld = [
        ("DATABASE_URL", "postgres://app:marmalade@db.test/app"),
        ("DEPLOY_TOKEN", "marmalade"),
        ("DISPLAY", "marmalade:0"),
    ];
    withheld.into_iter().chain([("DRY_RUN", "1")]).for_each(|(name, value)| scratch.set_var(name, value));
    scratch.write("show.sh", "echo $DRY_RUN $DATABASE_URL $DEPLOY_TOKEN $DISPLAY; exit $1");
    assert_eq!(scratch.sh("sh show.sh 0").matches("marmalade").count(), 3);

    let [passing, failing] = ["0", "3"].map(|status| scratch.run(&["run", "--", "sh", "show.sh", status]));
    assert_eq!([passing.stdout, passing.stderr], ["1\n", ""]);
    assert!(failing.stderr.contains("without DATABASE_URL, DEPLOY_TOKEN, DISPLAY,"), "{}", failing.stderr);
    let records = scratch.records();
    let start = records.iter().find(|record| record["context"]["folders"].is_array()).unwrap();
    assert_eq!(start["context"]["withheld_variables"], json!(withheld.map(|(name, _)| name)));
    assert!(!json!(records).to_string().contains("marmalade"));
}
