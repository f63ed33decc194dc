//! A provider on loopback that signs whatever a test wants, as no real one would.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rcgen::{KeyPair, PKCS_ED25519, SigningKey};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub struct StandIn {
    pub issuer: String,
    state: Arc<Mutex<State>>,
}

pub struct State {
    key: KeyPair,
    pub key_fetches: usize,
    pub is_down: bool,
    /// By code: the PKCE challenge, and the ID token.
    pub grants: HashMap<String, (String, String)>,
    pub userinfo: Value,
    /// While there is a list, it holds the requests with a code that was never given, unanswered.
    pub stalled: Option<Vec<TcpStream>>,
}

pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

pub fn encoded(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

fn new_key() -> KeyPair {
    KeyPair::generate_for(&PKCS_ED25519).unwrap()
}

impl StandIn {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let issuer = format!("http://{}", listener.local_addr().unwrap());
        let (grants, userinfo, stalled) = Default::default();
        let state = Arc::new(Mutex::new(State {
            key: new_key(),
            key_fetches: 0,
            is_down: false,
            grants,
            userinfo,
            stalled,
        }));
        let provider = Self { issuer: issuer.clone(), state: Arc::clone(&state) };
        thread::spawn(move || listener.incoming().flatten().for_each(|stream| provider.serve(stream)));
        Self { issuer, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn replace_key(&self) {
        self.state().key = new_key();
    }

    /// One of acme's agent `builder` that lasts an hour, but for these claims. Null leaves a claim out.
    pub fn jwt(&self, changes: Value) -> String {
        let mut claims = json!({ "iss": self.issuer, "aud": "hexward", "sub": "builder", "team": "acme", "exp": now() + 3600 });
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        let key = &self.state().key;
        let header = json!({ "alg": "EdDSA", "kid": encoded(key.public_key_raw()) });
        let message = [header, claims].map(|part| encoded(part.to_string())).join(".");
        format!("{message}.{}", encoded(key.sign(message.as_bytes()).unwrap()))
    }

    fn serve(&self, mut stream: TcpStream) {
        let mut reader = BufReader::new(&stream);
        let head: Vec<String> =
            (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length =
            head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body).unwrap();
        let form: HashMap<String, String> = url::form_urlencoded::parse(&body).into_owned().collect();
        let is_made_up = form.get("code").is_some_and(|code| !self.state().grants.contains_key(code));
        if let Some(stalled) = self.state().stalled.as_mut().filter(|_| is_made_up) {
            return stalled.push(stream);
        }
        let answer = self.answer(head[0].split(' ').nth(1).unwrap(), form);
        let (status, body) = answer.map_or((500, String::new()), |body| (200, body.to_string()));
        let _ = write!(
            stream,
            "HTTP/1.1 {status} \r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
    }

    fn answer(&self, path: &str, form: HashMap<String, String>) -> Option<Value> {
        let (mut state, issuer) = (self.state(), &self.issuer);
        match path {
            _ if state.is_down => None,
            "/.well-known/openid-configuration" => Some(json!({
                "issuer": issuer, "jwks_uri": format!("{issuer}/keys"), "token_endpoint": format!("{issuer}/token"),
                "authorization_endpoint": format!("{issuer}/authorize"), "userinfo_endpoint": format!("{issuer}/userinfo"),
                "token_endpoint_auth_methods_supported": ["client_secret_post"],
            })),
            "/keys" => {
                state.key_fetches += 1;
                let x = encoded(state.key.public_key_raw());
                let others =
                    [json!({ "kty": "AKP", "alg": "ML-DSA-44" }), json!({ "kty": "oct", "k": "c2VjcmV0" })];
                Some(
                    json!({ "keys": [others[0], others[1], { "kty": "OKP", "crv": "Ed25519", "kid": x, "x": x }] }),
                )
            }
            "/token" => {
                let (challenge, id_token) = state.grants.remove(&form["code"])?;
                let is_proven = challenge == encoded(Sha256::digest(&form["code_verifier"]));
                (is_proven && form["client_secret"] == super::CLIENT_SECRET)
                    .then(|| json!({ "id_token": id_token, "access_token": "access" }))
            }
            _ => Some(state.userinfo.clone()),
        }
    }
}
