//! The ways to reach PostgreSQL: its usual URLs, TLS, and PgBouncer.

use std::{fs, thread};

use crate::database::Database;
use crate::fixture::{Site, World, bash};
use crate::operator::assert_fails;

#[test]
fn what_is_wrong_with_a_url_is_named_and_its_password_is_not() {
    let site = Site::new();
    for (url, words) in [
        ("postgresql://me:hunter2@127.0.0.1:1/db?pgbouncer=true", "unknown option `pgbouncer`"),
        ("postgresql://me:hunter2@127.0.0.1:1/db?sslmode=verify", "invalid value for option `sslmode`"),
        ("postgresql://me:hunter2@127.0.0.1:1/db?sslrootcert=a%20b+c", "`sslrootcert` a b+c cannot be read"),
        ("postgresql://me:hunter2@127.0.0.1:1/db?sslkey=key", "`sslcert` and `sslkey` go together"),
        ("mysql://me:hunter2@127.0.0.1:1/db?a=b", "not a postgresql:// URL"),
    ] {
        let ran = site.run(&["tenant", "list", "--database", url]);
        assert!(!ran.stderr.contains("hunter2"), "{ran:#?}");
        assert_fails(ran, words);
    }
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test-services"]
fn tls_is_as_the_url_says_with_a_self_signed_certificate() {
    let (mut database, site) = Database::with_site();
    site.sh(
        "for name in server other service; do openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
         -subj /CN=$name -addext subjectAltName=DNS:localhost -keyout $name.key -out $name.crt 2>/dev/null; done",
    );
    let text = |name| fs::read_to_string(site.path(name)).unwrap();
    database.write("server.crt", &text("server.crt"));
    database.write("server.key", &text("server.key"));
    database.write("clients.crt", &text("service.crt"));
    database
        .sql("owner", "ALTER ROLE service PASSWORD 'a?b'; ALTER SYSTEM SET ssl_ca_file = '../clients.crt'")
        .ok();
    let restart_with = |database: &mut Database, method: &str| {
        database.write(
            "data/pg_hba.conf",
            &format!("host all owner all trust\nhostssl all service all {method}\n"),
        );
        database.halt();
        database.resume();
    };
    let url = database.url("service:a?b");
    let list = |host: &str, query: &str| {
        site.run(&["tenant", "list", "--database", &format!("{}?{query}", url.replace("127.0.0.1", host))])
    };
    let by_name = |query: &str| list("localhost", &format!("hostaddr=127.0.0.1&{query}"));

    restart_with(&mut database, "scram-sha-256");
    by_name("sslmode=verify-full&sslrootcert=server.crt&channel_binding=require").ok();
    list("127.0.0.1", "sslmode=verify-ca&sslrootcert=server.crt").ok();
    assert_fails(list("127.0.0.1", "sslmode=verify-full&sslrootcert=server.crt"), "not valid for name");
    assert_fails(by_name("sslmode=verify-ca&sslrootcert=other.crt"), "certificate");
    assert_fails(by_name("sslmode=verify-full&sslrootcert=system"), "certificate");
    assert_fails(by_name("sslmode=disable"), "no encryption");

    restart_with(&mut database, "cert");
    by_name("sslrootcert=server.crt&sslcert=service.crt&sslkey=service.key").ok();
    assert_fails(by_name("sslrootcert=server.crt"), "client certificate");
}

/// Refuses any change that could be lost in a crash, or could hold its lock for ever.
const INSIST: &str = "
    ALTER ROLE service SET synchronous_commit = off;
    CREATE FUNCTION insist() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        ASSERT current_setting('synchronous_commit') = 'on';
        ASSERT current_setting('idle_in_transaction_session_timeout') = '10s';
        RETURN NULL;
    END $$;
    CREATE TRIGGER insist BEFORE INSERT ON hexward.audit_records EXECUTE FUNCTION insist();
    CREATE TRIGGER insist BEFORE INSERT ON hexward.tokens EXECUTE FUNCTION insist();";

#[test]
#[ignore = "needs PostgreSQL and PgBouncer; run scripts/test-services"]
fn the_service_works_and_commits_safely_behind_pgbouncer() {
    let (database, mut site) = (Database::start(), Site::new());
    let (_pooler, port) = database.pooler();
    let url = |role| format!("postgresql://{role}@127.0.0.1:{port}/postgres");
    site.run(&["serve", "migrate", "--database", &url("owner"), "--role", "service"]).ok();
    database.sql("owner", INSIST).ok();
    site.0.set_var("HEXWARD_DATABASE_URL", url("service"));
    let world = World::on(site, &[], &[]);

    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| (0..5).for_each(|_| drop(world.agent.post("/v1/check", bash("ls")).ok())));
        }
        let asking = scope.spawn(|| world.agent.run("touch made"));
        world.approver.approve(&world.approver.next_ask());
        assert_eq!(asking.join().unwrap()["exit_code"], 0);
    });
    let records = world.approver.records();
    let decided = records.iter().filter(|record| record["context"]["kind"] == "decision");
    assert_eq!(decided.filter(|record| record["context"]["input"]["command"] == "ls").count(), 30);
    assert!(world.site.tenant(&["verify"]).contains("whole"));
    world.site.run(&["serve", "prune", "--database", &url("owner")]).ok();
}
