-- During a rotation, the key whose heads are still accepted.
ALTER TABLE hexward.audit_key ADD retiring text;

-- The public keys that were replaced, which still check the bundles of their time.
CREATE TABLE hexward.audit_retired_keys (
    public_key text PRIMARY KEY,
    retired_at text NOT NULL
);

-- The tokens for the operator's API.
CREATE TABLE hexward.operators (LIKE hexward.tenants INCLUDING ALL);
