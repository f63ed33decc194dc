CREATE SCHEMA hexward;
CREATE TABLE hexward.alerts (
    tenant text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL,
    body text NOT NULL
);
CREATE TABLE hexward.approvals (
    tenant text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL,
    body text NOT NULL
);
CREATE TABLE hexward.audit_heads (
    tenant text NOT NULL COLLATE pg_catalog."C",
    chain text NOT NULL COLLATE pg_catalog."C",
    head text
);
CREATE TABLE hexward.audit_key (
    only_row boolean DEFAULT true NOT NULL,
    public_key text NOT NULL,
    CONSTRAINT audit_key_only_row_check CHECK (only_row)
);
CREATE TABLE hexward.audit_records (
    tenant text NOT NULL COLLATE pg_catalog."C",
    chain text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    line text NOT NULL
);
CREATE TABLE hexward.migrations (
    version integer NOT NULL,
    applied timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE hexward.runs (
    tenant text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL,
    body text NOT NULL
);
CREATE TABLE hexward.sessions (
    tenant text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL,
    body text NOT NULL
);
CREATE TABLE hexward.tenants (
    tenant text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL,
    body text NOT NULL
);
CREATE TABLE hexward.tokens (
    tenant text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL,
    body text NOT NULL
);
INSERT INTO hexward.alerts VALUES ('old', '20261225-153337-397f4813b3e5', 1, '{"id":"20261225-153337-397f4813b3e5","session":"20261225-153337-0c2db3f24514","kind":"built_in_deny","message":"a Bash call met a built-in deny: `rm -rf /` (it deletes everything in /) is denied by built-in:wipe, which guards the root folder, the home folder and disks. If this is meant, ask a person to run it in their own terminal.","raised_at":"2026-12-25T15:33:37.577Z"}');
INSERT INTO hexward.approvals VALUES ('old', '20261225-153337-c24a43e3fd45', 2, '{"id":"20261225-153337-c24a43e3fd45","state":"refused","session":"20261225-153337-0c2db3f24514","user":"agent","token":"7e5622186224","tool_name":"Bash","tool_input":{"command":"touch made"},"cwd":"{W}","confined":false,"needs":"","decision":{"action":"ask","level":2,"matched_rule":"Bash(touch:*)","source":"/v1/rules","reason":"`touch made` needs a person''s approval by the rule Bash(touch:*) in /v1/rules.","mode":"accept_edits","chain":[{"level":0,"action":null,"matched_rule":null},{"level":1,"action":null,"matched_rule":null},{"level":2,"action":"ask","matched_rule":"Bash(touch:*)","source":"/v1/rules","reason":"`touch made` needs a person''s approval by the rule Bash(touch:*) in /v1/rules."},{"level":3,"action":null,"matched_rule":null},{"level":4,"action":null,"matched_rule":null},{"level":5,"action":null,"matched_rule":null},{"level":6,"action":"allow","matched_rule":"mode:accept_edits","reason":"Mode accept_edits allows this inside the allowed folders."}]},"digest":"dc285e046efaa32aadf64162de1ca3b13475f2e38a4038f6743a6b1b67115787","asked_at":"2026-12-25T15:33:37.443Z","expires_at":"2026-12-25T15:38:37.523Z","answered_by":{"user":"admin","token":"a9b219b24b40","comment":"not now"}}');
INSERT INTO hexward.audit_heads VALUES ('old', '@ledger', '{"head":{"kind":"head","v":1,"session_id":"@ledger","origin":"0d1ac4346c7169d7614f3b281a054b46015270da9eeb692c9d5a61454a546402","seq":2,"hash":"e1028501c8221256a48a08e5a58e5ff1a8792d8d47e2f1c85cec8a2026cb2224","timestamp":"2026-12-25T15:33:37.357922Z","key":"e9e51414c3d848df8ce2d93004daf3a3189299e5e250d2c44dc84c563bdf4e68","signature":"9de0efc903aa13cc24474d33f67cd75912b8be10b8870600582e2fe6ba4b2b20cd9a65bc07719095ecac3bd8eababcd83ad93ea4c2857d7357be44508ab7cc03"},"bytes":1084,"state":"open","seal":"3bd26c77e24baa626dd3580b89f07876ca22eb5f80dee13980719b6bb408c94a"}');
INSERT INTO hexward.audit_heads VALUES ('old', '20261225-153337-0c2db3f24514', '{"head":{"kind":"head","v":1,"session_id":"20261225-153337-0c2db3f24514","origin":"1484ddf1979f802d27f6fd5fdd5292c2eed9e761cc919647eb2b54c2ff961c7b","seq":6,"hash":"e4bd93c193f9ca8b6257f9b8ba51f7f92c6eb66959e60de56c7a5828f3fa3139","timestamp":"2026-12-25T15:33:37.575676Z","key":"e9e51414c3d848df8ce2d93004daf3a3189299e5e250d2c44dc84c563bdf4e68","signature":"0d15d8782f2039b6b5616a616256853c1351547aec3918e1f117962936a28be0f8405aef44be41448580471ab2cb7eea8c7ae228d573ea6388ac456b983adf05"},"bytes":5303,"state":"open","seal":"f51fac3835c3204b0bec19af95fb0eb9f9e68356c29ad213b23909d95d14ea36"}');
INSERT INTO hexward.audit_heads VALUES ('old', 'administration', '{"head":{"kind":"head","v":1,"session_id":"administration","origin":"ffa152824743bc18048e19c8f3c1b0122682e91c4b7cc73393b9022790e12c6d","seq":5,"hash":"ea977d0a6168346cad7b80d81953a4136ae16d8051a81c91db63be666e1f13b7","timestamp":"2026-12-25T15:33:37.260308Z","key":"e9e51414c3d848df8ce2d93004daf3a3189299e5e250d2c44dc84c563bdf4e68","signature":"509d94d18b4b21468c0f6b934b541cc9fb38f6c617a05af87b151a16505863cbe0df627349ca16b3d4c119e8bf23f3e17bbbe230e88573f43ab2a4dba4b73b07"},"bytes":2962,"state":"open","seal":"286028576315039a8d67029993ffa3201b2509746d90b9999a5d04c85c412038"}');
INSERT INTO hexward.audit_key VALUES (true, 'e9e51414c3d848df8ce2d93004daf3a3189299e5e250d2c44dc84c563bdf4e68');
INSERT INTO hexward.audit_records VALUES ('old', '@ledger', 1, '{"v":1,"seq":1,"timestamp":"2026-12-25T15:33:36.879959Z","session_id":"@ledger","layer":"audit","decision":"opened","actor":{"user":"uid 0","uid":0,"token":"operator","tenant":"old"},"context":{"kind":"opened","session":"administration","origin":"ffa152824743bc18048e19c8f3c1b0122682e91c4b7cc73393b9022790e12c6d"},"prev":"0d1ac4346c7169d7614f3b281a054b46015270da9eeb692c9d5a61454a546402","seal":"29bab417dbcc5858bebdff22e66be8136c6683e1742dad9dc97e9ccc1a538c21","hash":"5bedb7910ec09ab278169dd0ad1b7ee0b7ff5a9058e5e1729ae5f8b3513d7181"}');
INSERT INTO hexward.audit_records VALUES ('old', 'administration', 1, '{"v":1,"seq":1,"timestamp":"2026-12-25T15:33:36.888977Z","session_id":"administration","layer":"settings","decision":"added","actor":{"user":"uid 0","uid":0,"token":"operator","tenant":"old"},"context":{"kind":"tenant","name":"old","profile":{"worktrees":["/srv/project"],"settings":"sha256 4fcefb6bf08b1dfc3764bf2bc62ac9ff54fb2a52ff90772712c3871ac854b68e","backend":null,"variables":{},"hook_origins":["https://hooks.example.com"],"rate":0,"concurrency":32,"approval_seconds":300}},"prev":"ffa152824743bc18048e19c8f3c1b0122682e91c4b7cc73393b9022790e12c6d","seal":"8e9855eadcb60dacd26486e96a820b8e644dd67a9899414a5ee454641b8a55cf","hash":"372f65391a9fc544a42904f72fa66f7d287ec0598e640cc467595a1ab83cc10c"}');
INSERT INTO hexward.audit_records VALUES ('old', 'administration', 2, '{"v":1,"seq":2,"timestamp":"2026-12-25T15:33:36.906556Z","session_id":"administration","layer":"settings","decision":"issued","actor":{"user":"uid 0","uid":0,"token":"operator","tenant":"old"},"context":{"kind":"token","name":"a9b219b24b40","user":"admin","role":"admin","expires_at":"2126-12-01T15:33:36.900Z"},"prev":"372f65391a9fc544a42904f72fa66f7d287ec0598e640cc467595a1ab83cc10c","seal":"9755fd9c321f2401e8c6aaae276bf2c2f0976343eaa3b848e70b33ceb8469297","hash":"836dc412ad3e64199005e8a9ee332a2a8ec340e3989cc16f8cb01f73e2bfd4bc"}');
INSERT INTO hexward.audit_records VALUES ('old', 'administration', 3, '{"v":1,"seq":3,"timestamp":"2026-12-25T15:33:37.040660Z","session_id":"administration","layer":"settings","decision":"issued","actor":{"user":"uid 0","uid":0,"token":"operator","tenant":"old"},"context":{"kind":"token","name":"7e5622186224","user":"agent","role":"agent","expires_at":"2126-12-01T15:33:37.038Z"},"prev":"836dc412ad3e64199005e8a9ee332a2a8ec340e3989cc16f8cb01f73e2bfd4bc","seal":"1a834743e9be792110663a21470af8272dcccf5e311f695c9ad40042612296a9","hash":"f9097b30560a96b3454707179fbfb1ca7d2eb6b9952b36ace9271a10e6c364db"}');
INSERT INTO hexward.audit_records VALUES ('old', 'administration', 4, '{"v":1,"seq":4,"timestamp":"2026-12-25T15:33:37.227777Z","session_id":"administration","layer":"settings","decision":"added","actor":{"user":"admin","token":"a9b219b24b40","tenant":"old"},"context":{"kind":"policy","name":"rule","rule":{"id":"20261225-153337-064096ba39da","action":"ask","pattern":"Bash(touch:*)","reason":null}},"prev":"f9097b30560a96b3454707179fbfb1ca7d2eb6b9952b36ace9271a10e6c364db","seal":"197d6546653dca2daa8ccaf08cfda288486f88ac450633ffd2e612f18af655fd","hash":"a4080f1b294fe2575de8e2d31b1e77092042280fe33a6ddce5cd85af3032b1e4"}');
INSERT INTO hexward.audit_records VALUES ('old', 'administration', 5, '{"v":1,"seq":5,"timestamp":"2026-12-25T15:33:37.260308Z","session_id":"administration","layer":"settings","decision":"added","actor":{"user":"admin","token":"a9b219b24b40","tenant":"old"},"context":{"kind":"policy","name":"hook","hook":{"id":"20261225-153337-02635d543cd9","event":"UserPromptSubmit","url":"https://hooks.example.com/prompt","matcher":null,"priority":null,"veto":false,"timeout_seconds":null}},"prev":"a4080f1b294fe2575de8e2d31b1e77092042280fe33a6ddce5cd85af3032b1e4","seal":"16ee5c0e83d7514d09fc3b65e722a5ec5afe7b9a51280de526396535ab35681c","hash":"ea977d0a6168346cad7b80d81953a4136ae16d8051a81c91db63be666e1f13b7"}');
INSERT INTO hexward.audit_records VALUES ('old', '@ledger', 2, '{"v":1,"seq":2,"timestamp":"2026-12-25T15:33:37.357922Z","session_id":"@ledger","layer":"audit","decision":"opened","actor":{"user":"admin","token":"a9b219b24b40","tenant":"old"},"context":{"kind":"opened","session":"20261225-153337-0c2db3f24514","origin":"1484ddf1979f802d27f6fd5fdd5292c2eed9e761cc919647eb2b54c2ff961c7b"},"prev":"5bedb7910ec09ab278169dd0ad1b7ee0b7ff5a9058e5e1729ae5f8b3513d7181","seal":"a65afb97b71e75bc201abcb4caa20294783d7eafde6e512ebd2b6ede0df707f8","hash":"e1028501c8221256a48a08e5a58e5ff1a8792d8d47e2f1c85cec8a2026cb2224"}');
INSERT INTO hexward.audit_records VALUES ('old', '20261225-153337-0c2db3f24514', 1, '{"v":1,"seq":1,"timestamp":"2026-12-25T15:33:37.368679Z","session_id":"20261225-153337-0c2db3f24514","layer":"audit","decision":"started","actor":{"user":"admin","token":"a9b219b24b40","tenant":"old"},"context":{"kind":"session","user":"agent","path":"/srv/project","mode":"accept_edits"},"prev":"1484ddf1979f802d27f6fd5fdd5292c2eed9e761cc919647eb2b54c2ff961c7b","seal":"5766b88d08bb39b3dc4feb9f6db0ea37dc0944b09b9ca9e9945c477b5a9cbcdd","hash":"26c73ed204ea94a91d46186501a5ebd1dfea6c7fa437d9b2dee6f591c8378064"}');
INSERT INTO hexward.audit_records VALUES ('old', '20261225-153337-0c2db3f24514', 2, '{"v":1,"seq":2,"timestamp":"2026-12-25T15:33:37.428492Z","session_id":"20261225-153337-0c2db3f24514","layer":"permission","decision":"ask","actor":{"user":"agent","token":"7e5622186224","tenant":"old"},"context":{"kind":"decision","tool":"Bash","input":{"command":"touch made"},"cwd":"/srv/project","sandboxed":false,"level":2,"matched_rule":"Bash(touch:*)","source":"/v1/rules","reason":"`touch made` needs a person''s approval by the rule Bash(touch:*) in /v1/rules.","mode":"accept_edits","chain":[{"level":0,"action":null,"matched_rule":null},{"level":1,"action":null,"matched_rule":null},{"level":2,"action":"ask","matched_rule":"Bash(touch:*)","source":"/v1/rules","reason":"`touch made` needs a person''s approval by the rule Bash(touch:*) in /v1/rules."},{"level":3,"action":null,"matched_rule":null},{"level":4,"action":null,"matched_rule":null},{"level":5,"action":null,"matched_rule":null},{"level":6,"action":"allow","matched_rule":"mode:accept_edits","reason":"Mode accept_edits allows this inside the allowed folders."}]},"prev":"26c73ed204ea94a91d46186501a5ebd1dfea6c7fa437d9b2dee6f591c8378064","seal":"e1564d6b03b059eff7006e546ae8760c7d93b3c5b8c4c979dc19a29a2236633b","hash":"1cf83b7cdc109b5d3da1f96676a9c7d45fa1c272b772b3da44162f33c477a772"}');
INSERT INTO hexward.audit_records VALUES ('old', '20261225-153337-0c2db3f24514', 3, '{"v":1,"seq":3,"timestamp":"2026-12-25T15:33:37.457871Z","session_id":"20261225-153337-0c2db3f24514","layer":"permission","decision":"waiting","actor":{"user":"agent","token":"7e5622186224","tenant":"old"},"context":{"kind":"ask","tool":"Bash","input":{"command":"touch made"},"approval":"20261225-153337-c24a43e3fd45","sha256":"dc285e046efaa32aadf64162de1ca3b13475f2e38a4038f6743a6b1b67115787","answered_by":null},"prev":"1cf83b7cdc109b5d3da1f96676a9c7d45fa1c272b772b3da44162f33c477a772","seal":"ad026911f81c0e6b22b7d35440331e7e9798c6f2dfd4903be2970b4bc2415b87","hash":"789748b55d16b6ab1ddcfe9da02577cf634b4323d15dd06ebddb1307e25832a8"}');
INSERT INTO hexward.audit_records VALUES ('old', '20261225-153337-0c2db3f24514', 4, '{"v":1,"seq":4,"timestamp":"2026-12-25T15:33:37.531711Z","session_id":"20261225-153337-0c2db3f24514","layer":"permission","decision":"refused","actor":{"user":"admin","token":"a9b219b24b40","tenant":"old"},"context":{"kind":"ask","tool":"Bash","input":{"command":"touch made"},"approval":"20261225-153337-c24a43e3fd45","sha256":"dc285e046efaa32aadf64162de1ca3b13475f2e38a4038f6743a6b1b67115787","answered_by":{"user":"admin","id":"a9b219b24b40","comment":"not now"}},"prev":"789748b55d16b6ab1ddcfe9da02577cf634b4323d15dd06ebddb1307e25832a8","seal":"3ff731a24a8ff6d967d2e16d5a47d5c7b2cc2e0877a273a7345a13b1d26ea605","hash":"6eb41ebf2b90bb8f489f905bc277676159bd9f8eb28187cefaa5b59d25af2cdf"}');
INSERT INTO hexward.audit_records VALUES ('old', '20261225-153337-0c2db3f24514', 5, '{"v":1,"seq":5,"timestamp":"2026-12-25T15:33:37.558776Z","session_id":"20261225-153337-0c2db3f24514","layer":"permission","decision":"deny","actor":{"user":"agent","token":"7e5622186224","tenant":"old"},"context":{"kind":"decision","tool":"Bash","input":{"command":"rm -rf /"},"cwd":"/srv/project","sandboxed":false,"level":0,"matched_rule":"built-in:wipe","source":null,"reason":"`rm -rf /` (it deletes everything in /) is denied by built-in:wipe, which guards the root folder, the home folder and disks. If this is meant, ask a person to run it in their own terminal.","mode":"accept_edits","chain":[{"level":0,"action":"deny","matched_rule":"built-in:wipe","reason":"`rm -rf /` (it deletes everything in /) is denied by built-in:wipe, which guards the root folder, the home folder and disks. If this is meant, ask a person to run it in their own terminal."},{"level":1,"action":null,"matched_rule":null},{"level":2,"action":null,"matched_rule":null},{"level":3,"action":null,"matched_rule":null},{"level":4,"action":null,"matched_rule":null},{"level":5,"action":null,"matched_rule":null},{"level":6,"action":"ask","matched_rule":"mode:accept_edits","reason":"Mode accept_edits needs a person''s approval: no rule allows removing /, which is outside the allowed folders."}]},"prev":"6eb41ebf2b90bb8f489f905bc277676159bd9f8eb28187cefaa5b59d25af2cdf","seal":"18a26a74aa42c1ec1ffea181561c101c093eb8eca3c5f91862f686406589ac4c","hash":"fd2eac81ef26677be8398fdeb583b2ce0d575e23bae28fb852f8cd6a1abad928"}');
INSERT INTO hexward.audit_records VALUES ('old', '20261225-153337-0c2db3f24514', 6, '{"v":1,"seq":6,"timestamp":"2026-12-25T15:33:37.575676Z","session_id":"20261225-153337-0c2db3f24514","layer":"audit","decision":"alert","actor":{"user":"agent","token":"7e5622186224","tenant":"old"},"context":{"kind":"alert","alert":"built_in_deny","message":"a Bash call met a built-in deny: `rm -rf /` (it deletes everything in /) is denied by built-in:wipe, which guards the root folder, the home folder and disks. If this is meant, ask a person to run it in their own terminal."},"prev":"fd2eac81ef26677be8398fdeb583b2ce0d575e23bae28fb852f8cd6a1abad928","seal":"818e8dd5400cb23e4af13232f47d3a11f0711e54004e5e7fe5e64c786ba960d4","hash":"e4bd93c193f9ca8b6257f9b8ba51f7f92c6eb66959e60de56c7a5828f3fa3139"}');
INSERT INTO hexward.migrations VALUES (1, '2026-12-25 15:33:36.468064+00');
INSERT INTO hexward.migrations VALUES (2, '2026-12-25 15:33:36.468064+00');
INSERT INTO hexward.sessions VALUES ('old', '20261225-153337-0c2db3f24514', 1, '{"id":"20261225-153337-0c2db3f24514","user":"agent","token":"a9b219b24b40","worktree":"{W}","mode":"accept_edits","mode_granted":true,"opened_at":"2026-12-25T15:33:37.301Z","ended_at":null}');
INSERT INTO hexward.tenants VALUES ('old', 'old', 3, '{"name":"old","profile":{"worktrees":["{W}"],"settings":"{\n \"permissions\": {\n  \"deny\": [\n   \"Bash(id)\"\n  ]\n }\n}\n","backend":null,"variables":{},"hook_origins":["https://hooks.example.com"],"rate":0,"concurrency":32,"approval_seconds":300},"added_at":"2026-12-25T15:33:36.837Z","removed_at":null,"rules":[{"id":"20261225-153337-064096ba39da","action":"ask","pattern":"Bash(touch:*)","reason":null}],"hooks":[{"id":"20261225-153337-02635d543cd9","event":"UserPromptSubmit","url":"https://hooks.example.com/prompt","matcher":null,"priority":null,"veto":false,"timeout_seconds":null}]}');
INSERT INTO hexward.tokens VALUES ('old', 'a9b219b24b40', 1, '{"info":{"id":"a9b219b24b40","tenant":"old","user":"admin","role":"admin","issued_at":"2026-12-25T15:33:36.900Z","expires_at":"2126-12-01T15:33:36.900Z","revoked_at":null},"sha256":"238194d5afc93728b3ed9fb1ddc6de9ff246674abb87b79caac8b5e0d7dde0cb"}');
INSERT INTO hexward.tokens VALUES ('old', '7e5622186224', 1, '{"info":{"id":"7e5622186224","tenant":"old","user":"agent","role":"agent","issued_at":"2026-12-25T15:33:37.038Z","expires_at":"2126-12-01T15:33:37.038Z","revoked_at":null},"sha256":"1cf191eae34ebec6fb2cfc37e9ffcd78d1d9e174b3bb8417d30ed4c6d84bd75c"}');
ALTER TABLE ONLY hexward.alerts
    ADD CONSTRAINT alerts_pkey PRIMARY KEY (tenant, id);
ALTER TABLE ONLY hexward.approvals
    ADD CONSTRAINT approvals_pkey PRIMARY KEY (tenant, id);
ALTER TABLE ONLY hexward.audit_heads
    ADD CONSTRAINT audit_heads_pkey PRIMARY KEY (tenant, chain);
ALTER TABLE ONLY hexward.audit_key
    ADD CONSTRAINT audit_key_pkey PRIMARY KEY (only_row);
ALTER TABLE ONLY hexward.audit_records
    ADD CONSTRAINT audit_records_pkey PRIMARY KEY (tenant, chain, seq);
ALTER TABLE ONLY hexward.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY hexward.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (tenant, id);
ALTER TABLE ONLY hexward.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (tenant, id);
ALTER TABLE ONLY hexward.tenants
    ADD CONSTRAINT tenants_pkey PRIMARY KEY (tenant, id);
ALTER TABLE ONLY hexward.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (tenant, id);
