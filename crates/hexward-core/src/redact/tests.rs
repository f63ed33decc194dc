use proptest::prelude::*;
use serde_json::json;

use super::*;

/// Put together at run time, so that no scanner takes this file for a leak.
fn token(prefix: &str, length: usize) -> String {
    prefix.chars().chain("Q7ZK2M9XW4".chars().cycle().take(length)).collect()
}

/// Lines with `@@` where the secret stands.
fn samples() -> Vec<(String, String)> {
    let key_line = token("MIIE+/", 58);
    let key = |line_end: &str| {
        let line =
            format!("-----BEGIN RSA PRIVATE KEY-----{line_end}@@{line_end}-----END RSA PRIVATE KEY-----");
        (line, [key_line.as_str(), &key_line, "c2hvcnQ="].join(line_end))
    };
    let mut samples =
        vec![key("\n"), key("\\n"), ("-----BEGIN PRIVATE KEY-----\n@@\n$ ".into(), key_line.clone())];
    let jwt = format!("{}.{}.{}", token("eyJ", 20), token("eyJ", 30), token("", 20));
    for shaped in
        [token("ghp_", 36), token("AKIA", 16), token("sk-ant-api03-", 40), token("xoxb-12-", 24), jwt]
    {
        samples.push(("found @@.".into(), shaped.clone()));
        samples.push(("\x1b[1;31m@@\x1b[0m".into(), shaped));
    }
    let by_context = [
        ("git clone https://me:@@@git.test/a", "p@ss:word"),
        ("redis://:@@@cache.test:6379", "hunter"),
        ("curl -H 'Authorization: Bearer @@' x", "abcdefgh"),
        (r#"{"Proxy-Authorization": "Basic @@"}"#, "dXNlcjpwdw=="),
        ("curl -H 'X-Api-Key: @@' x", "9f8e7d6c5b4a"),
        ("curl -u me:@@ x", "swordfish"),
        ("export DB_PASSWORD=@@\n", "swordfish"),
        ("PGPASSWORD='@@' psql", "two words"),
        ("AWS_SECRET_ACCESS_KEY=@@ aws", "wJalr/K7MDENG+bPxRfi"),
        ("aws_secret_access_key = @@\n", "wJalr/K7MDENG+bPxRfi"),
        ("  password: @@\n", "hunter2"),
        (r#"{\"client_secret\":\"@@\"}"#, "9f8e7d6c5b4a"),
        (r#"const apiKey = "@@";"#, "9f8e7d6c5b4a"),
        ("GET /a?access_token=@@&b=1", "abcdefgh1j"),
        ("tool --password=@@ x", "swordfish"),
        ("tool --token @@ x", "9f8e7d6c5b4a"),
        ("mysql -u root -p@@ db", "swordfish"),
        ("//registry.test/:_authToken=@@\n", "9f8e7d6c-5b4a"),
        ("FB_PAGE_TOKEN=@@\n", "9f8e7d6c5b4a"),
        ("say @@!", "open sesame"),
    ];
    samples.extend(by_context.map(|(line, secret)| (line.into(), secret.into())));
    samples
}

const ORDINARY: &[&str] = &[
    "let token = lexer.next_token();",
    "fn login(password: String, token: Option<Sha256Digest>, secret: Uint8Array) {}",
    "    secret: Uint8Array\n",
    "connect(password=password, token=self.token2, api_key=oauth2_token)",
    "if token == \"abc12345\" || Token::Ident(x) {}",
    "password = os.environ[\"DB_PASSWORD\"]",
    "export API_TOKEN=$OTHER TOKEN_FILE=/run/a1b2c3d4 MAX_TOKEN=4096 PWD=/home/me SECRET=\"$(cat f)\"",
    "curl -H \"Authorization: Bearer $TOKEN\" https://${USER}:${PASS}@a.test http://a.test:80/x@y",
    "headers = {\"Authorization\": f\"Bearer {token}\", \"password\": \"Password\"}",
    "  --token TOKEN   the token to use\n  --password string",
    "task-1234567890abcdefghij sk-learn-is-a-library-for-python npm_config_registry",
    "if line == \"-----BEGIN PRIVATE KEY-----\" { parse() }",
    "commit 3f786850e387550fdab836ed7e6dc881de23001b\nkey: value123456",
    "docker run -u 1000:1000 -p 80:80 x; mkdir -p a1b2c3d4",
    "token: ${{ secrets.DEPLOY_TOKEN }}",
    r#"headers["authorization"] = "Basic " + b64encode(login).decode("utf-8")"#,
    "PRESERVE_PASS=1 tool --interactive-authorization=no",
    r#"TrafficSecret => "TRAFFIC_SECRET_0","#,
    "Enter password: ",
    r#"{"nextPageToken": "CiAKGjBpNDd2Nmp2Zml2", "next_token": "Qx7Lk93ZbQx7", "NextContinuationToken": "1ueGcxLPRx1Tr"}"#,
    "GET /a?pageToken=CiAKGjBpNDd2&$skiptoken=Qx7Lk93Zb; aws s3api list-objects --starting-token Qx7Lk93ZbQx7",
    "CSRF_TOKEN=disabled USE_AUTH='same-origin' API_TOKEN=YOUR_TOKEN_HERE",
];

fn redactor() -> Redactor {
    Redactor::new().with_values(["open sesame"])
}

fn in_pieces(text: &[u8], size: usize) -> Vec<u8> {
    let mut stream = redactor().stream();
    let mut out: Vec<u8> = text.chunks(size).flat_map(|piece| stream.push(piece)).collect();
    out.extend(stream.finish());
    out
}

#[test]
fn secrets_go_and_their_surroundings_stay() {
    for (line, secret) in samples() {
        let clean = line.replacen("@@", REDACTED, 1);
        assert_eq!(redactor().text(&line.replacen("@@", &secret, 1)), clean);
        assert_eq!(redactor().text(&clean), clean);
    }
}

#[test]
fn ordinary_code_is_untouched_whole_or_in_pieces() {
    for line in ORDINARY {
        assert_eq!(redactor().text(line), *line);
        assert_eq!(String::from_utf8(in_pieces(line.as_bytes(), 1)).unwrap(), *line);
    }
}

#[test]
fn no_split_lets_more_than_a_public_prefix_through() {
    for (line, secret) in samples() {
        let (before, after) = line.split_once("@@").unwrap();
        let text = format!("{before}{secret}{after}");
        for size in 1..text.len() {
            let out = String::from_utf8(in_pieces(text.as_bytes(), size)).unwrap();
            let passed =
                out.strip_prefix(before).and_then(|out| out.strip_suffix(&format!("{REDACTED}{after}")));
            let public = ["ghp_", "AKIA", "sk-ant-", "xoxb-", "eyJ"];
            assert!(
                passed.is_some_and(|passed| public.iter().any(|p| p.starts_with(passed))),
                "{size}: {out}"
            );
        }
    }
}

#[test]
fn prompts_and_progress_are_not_held_back() {
    for text in
        ["Password: ", "Continue? [y/N] ", ">>> s", "45%\r", "on http://localhost:8080", "$ gh", "...."]
    {
        assert_eq!(redactor().stream().push(text.as_bytes()), text.as_bytes());
    }
}

#[test]
fn json_is_redacted_by_key_and_by_content() {
    let mut value =
        json!({"a": [{"password": "a b", "token": "name", "open sesame": 1}], "b": token("ghp_", 36)});
    redactor().value(&mut value);
    assert_eq!(value, json!({"a": [{"password": REDACTED, "token": "name", REDACTED: 1}], "b": REDACTED}));
}

#[test]
fn only_secret_variables_become_known_values() {
    let redactor = Redactor::new().with_environment([("CI_TOKEN", "a1b2c3d4e5"), ("BUILD", "f6a7b8c9d0")]);
    assert_eq!(redactor.text("a1b2c3d4e5 f6a7b8c9d0"), "[REDACTED] f6a7b8c9d0");
}

/// What a pipe passes on, and whether it says that it has redacted.
fn through_pipe(bytes: &[u8], size: usize) -> (Vec<u8>, bool) {
    let mut pipe = redactor().pipe();
    let mut out: Vec<u8> = bytes.chunks(size).flat_map(|piece| pipe.push(piece)).collect();
    out.extend(pipe.finish());
    (out, pipe.has_redacted())
}

#[test]
fn text_in_a_pipe_loses_only_certain_secrets() {
    let guesses = "+DB_PASSWORD=swordfish\n+api_key = \"test-key-123\"\n+url: postgres://app:app@db/app\n";
    assert_eq!(through_pipe(guesses.as_bytes(), 7), (guesses.into(), false));
    let certain = format!("{} open sesame API_KEY=x7Kq92LmZp41Vb db://app:swordfish@db\n", token("ghp_", 36));
    let clean = "[REDACTED] [REDACTED] API_KEY=[REDACTED] db://app:[REDACTED]@db\n";
    assert_eq!(through_pipe(certain.as_bytes(), 9), (clean.into(), true));
}

#[test]
fn binary_data_in_a_pipe_is_exact_wherever_it_shows_itself() {
    let secret = token("ghp_", 36);
    for data in [
        format!("a\0{secret}\n"),
        format!("#!/bin/sh\n{secret}\nexit\nopen s\0"),
        format!("%PDF-1.4\n({secret})"),
    ] {
        for size in 1..=data.len() {
            assert_eq!(through_pipe(data.as_bytes(), size), (data.clone().into(), false));
        }
    }
}

proptest! {
    #[test]
    fn binary_data_passes_unchanged(bytes in prop::collection::vec(128..=255_u8, 0..2000), size in 1..700_usize) {
        prop_assert_eq!(in_pieces(&bytes, size), bytes);
    }

    #[test]
    fn a_known_value_never_survives(
        noise in r#"(token|password|=|:|//|@| |"|\\|-|sk-|open |é|-----BEGIN PRIVATE KEY-----|a1){0,12}"#,
        size in 1..20_usize,
    ) {
        let out = in_pieces(format!("{noise}open sesame{noise}").as_bytes(), size);
        prop_assert!(!String::from_utf8(out).unwrap().contains("sesame"));
    }
}
