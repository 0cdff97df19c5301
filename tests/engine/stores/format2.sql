-- The runs of format1.sql, migrated.
BEGIN TRANSACTION;
CREATE TABLE gw_batches (
    id TEXT PRIMARY KEY, graph TEXT NOT NULL, label TEXT, size BIGINT NOT NULL, created DOUBLE PRECISION NOT NULL
);
INSERT INTO "gw_batches" VALUES('06746fe4b5c84da1','everything',NULL,1,1799066291.7575395);
CREATE TABLE gw_budgets (
    name TEXT PRIMARY KEY, max_calls BIGINT, max_tokens BIGINT, max_cost DOUBLE PRECISION,
    calls BIGINT NOT NULL, tokens BIGINT NOT NULL, cost DOUBLE PRECISION NOT NULL
, rerun_id TEXT);
CREATE TABLE gw_calls (
    id INTEGER PRIMARY KEY, run BIGINT NOT NULL, epoch BIGINT NOT NULL, place TEXT NOT NULL, round INTEGER NOT NULL,
    ask TEXT NOT NULL, request TEXT NOT NULL, node TEXT NOT NULL, role TEXT NOT NULL, model TEXT NOT NULL,
    preamble TEXT NOT NULL,
    started DOUBLE PRECISION NOT NULL, ended DOUBLE PRECISION, reused INTEGER NOT NULL DEFAULT 0,
    input_tokens BIGINT NOT NULL DEFAULT 0, output_tokens BIGINT NOT NULL DEFAULT 0, cost DOUBLE PRECISION,
    category TEXT, error TEXT, retry_at DOUBLE PRECISION, messages TEXT NOT NULL, reply TEXT
);
INSERT INTO "gw_calls" VALUES(1,1,0,'answer#1',0,'a1b4d6f9977d4f12fec6c169-1','93fa25514ff68b6eb8eacb72','answer','default','scripted','7d26d843020caa56d0a5a469',1799066291.7182751,1799066291.7201302,0,2,2,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["Answer 1"]}]','"{\"text\":\"Answer 1\"}"');
INSERT INTO "gw_calls" VALUES(2,1,0,'ask_twice#1',0,'75a114a44534f219c150a721-1','d230844b9f1648ad0c25765d','ask_twice','default','scripted','7d26d843020caa56d0a5a469',1799066291.7219086,1799066291.7231517,0,1,1,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["one"]}]','"{\"text\":\"one\"}"');
INSERT INTO "gw_calls" VALUES(3,1,0,'ask_twice#1',0,'d9f2f0037e9c3db0780e7f89-1','0393f5d81187160b09360b7f','ask_twice','default','scripted','7d26d843020caa56d0a5a469',1799066291.7242258,1799066291.7251597,0,1,1,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["two"]}]','"{\"text\":\"two\"}"');
INSERT INTO "gw_calls" VALUES(4,3,0,'answer#1',0,'baeb294cc21f120553e1c9cd-1','6f4593b9c87756e8e20bb86b','answer','default','scripted','7d26d843020caa56d0a5a469',1799066291.7824051,1799066291.783797,0,0,0,0.0,'refused','no',NULL,'[{"role": "user", "parts": ["Answer 0"]}]',NULL);
INSERT INTO "gw_calls" VALUES(5,4,0,'answer#1',0,'281cd2aa4f6d9086bbe66bc6-1','372ef02bf55f9bdab36f8012','answer','default','scripted','7d26d843020caa56d0a5a469',1799066292.3031435,1799066292.3044815,0,2,2,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["Answer 2"]}]','"{\"text\":\"Answer 2\"}"');
INSERT INTO "gw_calls" VALUES(6,4,0,'ask_twice#1',0,'75a114a44534f219c150a721-1','d230844b9f1648ad0c25765d','ask_twice','default','scripted','7d26d843020caa56d0a5a469',1799066292.3059459,1799066292.3067684,0,1,1,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["one"]}]','"{\"text\":\"one\"}"');
INSERT INTO "gw_calls" VALUES(7,5,0,'answer#1',0,'51486343b8b77965b064490d-1','7128c2a9f130622c1096421b','answer','default','scripted','7d26d843020caa56d0a5a469',1799066292.3542209,1799066292.3559625,0,2,2,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["Answer 3"]}]','"{\"text\":\"Answer 3\"}"');
INSERT INTO "gw_calls" VALUES(8,5,0,'ask_twice#1',0,'75a114a44534f219c150a721-1','d230844b9f1648ad0c25765d','ask_twice','default','scripted','7d26d843020caa56d0a5a469',1799066292.3577583,1799066292.3586702,0,1,1,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["one"]}]','"{\"text\":\"one\"}"');
INSERT INTO "gw_calls" VALUES(9,5,0,'ask_twice#1',0,'d9f2f0037e9c3db0780e7f89-1','0393f5d81187160b09360b7f','ask_twice','default','scripted','7d26d843020caa56d0a5a469',1799066292.3596575,1799066292.3606088,0,1,1,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["two"]}]','"{\"text\":\"two\"}"');
CREATE TABLE gw_dead_letters (
    id INTEGER PRIMARY KEY AUTOINCREMENT, run BIGINT NOT NULL, place TEXT NOT NULL, node TEXT NOT NULL, category TEXT NOT NULL,
    status TEXT NOT NULL, created DOUBLE PRECISION NOT NULL, ends TEXT NOT NULL, redriven_as TEXT, type TEXT,
    reason TEXT NOT NULL, value TEXT
);
INSERT INTO "gw_dead_letters" VALUES(1,3,'answer#1','answer','refused','open',1799066291.7883234,'failed',NULL,'Ticket','scripted: no','{"n":0,"text":""}');
CREATE TABLE gw_entries (
    id INTEGER PRIMARY KEY, run BIGINT NOT NULL, kind TEXT NOT NULL, place TEXT NOT NULL, node TEXT NOT NULL,
    outcome TEXT NOT NULL, next TEXT, note TEXT, started DOUBLE PRECISION NOT NULL, ended DOUBLE PRECISION NOT NULL,
    data TEXT
);
INSERT INTO "gw_entries" VALUES(64,1,'step','prepare#1','prepare','None','split',NULL,1799066291.7154429,1799066291.7156704,NULL);
INSERT INTO "gw_entries" VALUES(65,1,'step','split#1','split','list[Item]','answer',NULL,1799066291.7158222,1799066291.7159748,'[{"n":0}]');
INSERT INTO "gw_entries" VALUES(66,1,'step','answer#1','answer','Answer','ask_twice',NULL,1799066291.7161531,1799066291.7214172,'{"text":"Answer 1"}');
INSERT INTO "gw_entries" VALUES(67,1,'step','ask_twice#1','ask_twice','Answer','look',NULL,1799066291.7215276,1799066291.7259054,'{"text":"onetwo"}');
INSERT INTO "gw_entries" VALUES(128,3,'step','prepare#1','prepare','None','split',NULL,1799066291.7807984,1799066291.7810125,NULL);
INSERT INTO "gw_entries" VALUES(129,3,'step','split#1','split','list[Item]','answer',NULL,1799066291.7813592,1799066291.7814405,'[]');
INSERT INTO "gw_entries" VALUES(130,3,'failure','answer#1','answer','refused',NULL,NULL,1799066291.7817466,1799066291.7881622,'{"node": "answer", "reason": "scripted: no"}');
INSERT INTO "gw_entries" VALUES(192,4,'step','prepare#1','prepare','None','split',NULL,1799066292.2996149,1799066292.2998614,NULL);
INSERT INTO "gw_entries" VALUES(193,4,'step','split#1','split','list[Item]','answer',NULL,1799066292.3001361,1799066292.3003054,'[{"n":0},{"n":1}]');
INSERT INTO "gw_entries" VALUES(194,4,'step','answer#1','answer','Answer','ask_twice',NULL,1799066292.3006451,1799066292.3053904,'{"text":"Answer 2"}');
INSERT INTO "gw_entries" VALUES(256,5,'step','prepare#1','prepare','None','split',NULL,1799066292.3505774,1799066292.350795,NULL);
INSERT INTO "gw_entries" VALUES(257,5,'step','split#1','split','list[Item]','answer',NULL,1799066292.3510339,1799066292.3511934,'[{"n":0},{"n":1},{"n":2}]');
INSERT INTO "gw_entries" VALUES(258,5,'step','answer#1','answer','Answer','ask_twice',NULL,1799066292.3514543,1799066292.3571684,'{"text":"Answer 3"}');
INSERT INTO "gw_entries" VALUES(259,5,'step','ask_twice#1','ask_twice','Answer','look',NULL,1799066292.3573144,1799066292.3613007,'{"text":"onetwo"}');
INSERT INTO "gw_entries" VALUES(260,5,'step','look#1','look','accept','save',NULL,1799066292.3683953,1799066292.3685496,'{"judged": "Answer", "reason": "Accepted by root.", "score": null, "edit": null}');
INSERT INTO "gw_entries" VALUES(261,5,'step','save#1','save','None','charge',NULL,1799066292.3686459,1799066292.3692281,NULL);
INSERT INTO "gw_entries" VALUES(262,5,'start','charge#1','charge','',NULL,NULL,1799066292.3704326,1799066292.3705668,'"e1b33ef01b11992fd03ce3bc"');
INSERT INTO "gw_entries" VALUES(263,5,'step','charge#1','charge','None','mail',NULL,1799066292.3704326,1799066292.3713186,NULL);
INSERT INTO "gw_entries" VALUES(264,5,'start','mail#1','mail','',NULL,NULL,1799066292.3717268,1799066292.3718114,'"32705302e29cbbd97b5b09cf"');
INSERT INTO "gw_entries" VALUES(265,5,'step','mail#1','mail','None','work',NULL,1799066292.3717268,1799066292.3725092,NULL);
INSERT INTO "gw_entries" VALUES(266,5,'step','work#1[0]/work#1','work/work','Done','END',NULL,1799066292.3731134,1799066292.3732348,'{"n":0}');
INSERT INTO "gw_entries" VALUES(267,5,'step','work#1[1]/work#1','work/work','Done','END',NULL,1799066292.3733201,1799066292.3733745,'{"n":1}');
CREATE TABLE gw_files (sha256 TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE gw_inputs (run INTEGER PRIMARY KEY, input TEXT NOT NULL);
INSERT INTO "gw_inputs" VALUES(1,'{"n":1,"text":""}');
INSERT INTO "gw_inputs" VALUES(2,'{"n":-4,"text":""}');
INSERT INTO "gw_inputs" VALUES(3,'{"n":0,"text":""}');
INSERT INTO "gw_inputs" VALUES(4,'{"n":2,"text":""}');
INSERT INTO "gw_inputs" VALUES(5,'{"n":3,"text":""}');
CREATE TABLE gw_meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "gw_meta" VALUES('id','3fb0e7c28e75748b');
INSERT INTO "gw_meta" VALUES('format','2');
INSERT INTO "gw_meta" VALUES('unreclaimed','1');
CREATE TABLE gw_preambles (id TEXT PRIMARY KEY, data TEXT NOT NULL);
INSERT INTO "gw_preambles" VALUES('7d26d843020caa56d0a5a469','{"system": null, "temperature": null, "max_tokens": null, "schema": {"properties": {"text": {"title": "Text", "type": "string"}}, "required": ["text"], "title": "Answer", "type": "object"}, "examples": []}');
CREATE TABLE gw_pruned_decisions (
    id BIGINT PRIMARY KEY, root BIGINT NOT NULL, run BIGINT NOT NULL, place TEXT NOT NULL, kind TEXT NOT NULL,
    type TEXT, scope TEXT, is_confirmation INTEGER NOT NULL, status TEXT NOT NULL, decided_by TEXT,
    decided_at DOUBLE PRECISION NOT NULL, input_digest TEXT NOT NULL, value_hash TEXT, edit_hash TEXT
);
CREATE TABLE gw_reservations (
    budget TEXT NOT NULL, call BIGINT NOT NULL, run BIGINT NOT NULL, epoch BIGINT NOT NULL, owner TEXT NOT NULL,
    expires DOUBLE PRECISION NOT NULL, tokens BIGINT NOT NULL, cost DOUBLE PRECISION NOT NULL
);
CREATE TABLE gw_reviews (
    id INTEGER PRIMARY KEY AUTOINCREMENT, run BIGINT NOT NULL, place TEXT NOT NULL, node TEXT NOT NULL, kind TEXT NOT NULL,
    status TEXT NOT NULL, created DOUBLE PRECISION NOT NULL, deadline DOUBLE PRECISION, decided_by TEXT,
    decided_at DOUBLE PRECISION, note TEXT, type TEXT, reason TEXT NOT NULL, value TEXT, given TEXT, edit TEXT
, root BIGINT, scope TEXT, is_confirmation INTEGER NOT NULL DEFAULT 0);
INSERT INTO "gw_reviews" VALUES(1,1,'look#1','look','gate','open',1799066291.7260673,NULL,NULL,NULL,NULL,'Answer','','{"text":"onetwo"}','{}',NULL,1,NULL,0);
INSERT INTO "gw_reviews" VALUES(2,5,'look#1','look','gate','accepted',1799066292.3615193,NULL,'root',1799066292.3653481,NULL,'Answer','','{"text":"onetwo"}','{}',NULL,5,NULL,0);
CREATE TABLE gw_run_files (run BIGINT NOT NULL, sha256 TEXT NOT NULL, PRIMARY KEY (run, sha256));
CREATE TABLE gw_runs (
    key INTEGER PRIMARY KEY, graph TEXT NOT NULL, id TEXT NOT NULL, version TEXT NOT NULL, batch TEXT,
    status TEXT NOT NULL, owner TEXT, epoch BIGINT NOT NULL DEFAULT 0, wake_at DOUBLE PRECISION,
    digest TEXT NOT NULL, created DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL,
    calls BIGINT NOT NULL DEFAULT 0, input_tokens BIGINT NOT NULL DEFAULT 0, output_tokens BIGINT NOT NULL DEFAULT 0,
    cost DOUBLE PRECISION DEFAULT 0, parent BIGINT, link TEXT, focus TEXT, replaced INTEGER NOT NULL DEFAULT 0,
    node TEXT, reason TEXT, summary TEXT, output TEXT
, root BIGINT, had_effects INTEGER, reason_code TEXT, known_cost DOUBLE PRECISION NOT NULL DEFAULT 0, unpriced_calls BIGINT NOT NULL DEFAULT 0, estimated_tokens BIGINT NOT NULL DEFAULT 0, estimated_cost DOUBLE PRECISION NOT NULL DEFAULT 0, budget_scope TEXT);
INSERT INTO "gw_runs" VALUES(1,'everything','1','bbe92f0f34668f7411d2fbae',NULL,'waiting',NULL,1,NULL,'2bfd14f43d17fc7cea24',1799066291.7131932,1799066291.7268975,3,4,4,0.0,NULL,NULL,NULL,0,'look','look waits for review 1.','[["prepare", "split", "answer", "ask_twice", "look"], [], [], []]',NULL,NULL,NULL,NULL,0.0,0,0,0.0,NULL);
INSERT INTO "gw_runs" VALUES(2,'everything','-4','bbe92f0f34668f7411d2fbae','06746fe4b5c84da1','queued',NULL,0,NULL,'0a9bd4ce2125ddd38d85',1799066291.7575395,1799066291.7575395,0,0,0,0.0,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0.0,0,0,0.0,NULL);
INSERT INTO "gw_runs" VALUES(3,'everything','0','bbe92f0f34668f7411d2fbae',NULL,'failed',NULL,1,NULL,'f3013f933b9fb80ab6d9',1799066291.7749,1799066291.7903876,1,0,0,0.0,NULL,NULL,NULL,0,'answer','answer failed (refused): scripted: no','[["prepare", "split", "answer"], [], [], []]',NULL,NULL,NULL,NULL,0.0,0,0,0.0,NULL);
INSERT INTO "gw_runs" VALUES(4,'everything','2','bbe92f0f34668f7411d2fbae',NULL,'running','c6c87f3a2814c577',0,NULL,'363379742f80b51bdb92',1799066292.2959864,1799066292.2959864,2,3,3,0.0,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0.0,0,0,0.0,NULL);
INSERT INTO "gw_runs" VALUES(5,'everything','3','bbe92f0f34668f7411d2fbae',NULL,'running','7c0146ad1e93aa3c',2,NULL,'215ddd5567ca2590efd4',1799066292.3481669,1799066292.362334,3,4,4,0.0,NULL,NULL,NULL,0,'look','look waits for review 2.','[["prepare", "split", "answer", "ask_twice", "look"], [], [], []]',NULL,NULL,NULL,NULL,0.0,0,0,0.0,NULL);
CREATE TABLE gw_versions (
    id TEXT PRIMARY KEY, graph TEXT NOT NULL, target TEXT, code TEXT NOT NULL, models TEXT NOT NULL,
    shape TEXT NOT NULL, has_effects INTEGER NOT NULL
);
INSERT INTO "gw_versions" VALUES('bbe92f0f34668f7411d2fbae','everything',NULL,'99b419f6d552cc06f72bbd4f','{"default": {"chosen": true, "models": [{"model": "scripted"}]}}','{"nodes": {"prepare": "node", "split": "node", "answer": "llm", "ask_twice": "node", "look": "gate", "save": "effect", "charge": "effect", "mail": "effect", "work": "each", "gather": "node", "work/work": "node"}, "edges": [{"graph": "", "origin": "START", "target": "prepare", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "prepare", "target": "split", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "split", "target": "answer", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "answer", "target": "ask_twice", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "ask_twice", "target": "look", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "look", "target": "save", "label": "accept", "conditional": true, "loop": null, "attempts": null}, {"graph": "", "origin": "look", "target": "DEAD_LETTER", "label": "reject", "conditional": true, "loop": null, "attempts": null}, {"graph": "", "origin": "save", "target": "charge", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "charge", "target": "mail", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "mail", "target": "work", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "work", "target": "gather", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "gather", "target": "END", "label": "", "conditional": false, "loop": null, "attempts": null}], "gates": {"look": "review"}, "limits": {"work": 3}, "input": "Ticket", "reducers": [], "fields": ["Answer.text: str", "Done.n: int", "Item.n: int", "Missed.index: int", "Missed.node: str", "Missed.reason: str", "Ticket.n: int", "Ticket.text: str (optional)", "Total.done: list", "Total.missed: list (optional)"], "calls": [1, 3, 176]}',1);
CREATE TABLE saved (text TEXT);
INSERT INTO "saved" VALUES('onetwo');
CREATE UNIQUE INDEX gw_runs_id ON gw_runs (id, graph);
CREATE INDEX gw_runs_status ON gw_runs (status, key);
CREATE INDEX gw_runs_batch ON gw_runs (batch) WHERE batch IS NOT NULL;
CREATE INDEX gw_runs_parent ON gw_runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX gw_runs_due ON gw_runs (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX gw_calls_run ON gw_calls (run, id);
CREATE INDEX gw_reviews_run ON gw_reviews (run, status);
CREATE INDEX gw_reviews_status ON gw_reviews (status, id);
CREATE INDEX gw_dead_letters_run ON gw_dead_letters (run, status);
CREATE INDEX gw_dead_letters_status ON gw_dead_letters (status, id);
CREATE INDEX gw_entries_run ON gw_entries (run, id);
CREATE VIEW gw_journal AS SELECT *, id AS stretch FROM gw_entries INDEXED BY gw_entries_run;
CREATE INDEX gw_runs_root ON gw_runs (root, status) WHERE root IS NOT NULL;
CREATE INDEX gw_reviews_root ON gw_reviews (root, status, run);
CREATE INDEX gw_pruned_decisions_root ON gw_pruned_decisions (root);
CREATE INDEX gw_runs_tally ON gw_runs (graph, batch, status, replaced, calls, known_cost, unpriced_calls);
CREATE INDEX gw_runs_budget_scope ON gw_runs (budget_scope) WHERE budget_scope IS NOT NULL;
CREATE INDEX gw_reservations_budget ON gw_reservations (budget, call);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('gw_reviews',2);
INSERT INTO "sqlite_sequence" VALUES('gw_dead_letters',1);
COMMIT;
