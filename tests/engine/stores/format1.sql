-- Runs of `crashing.everything`: waiting, killed in a call, killed in a fan-out, failed and queued.
BEGIN TRANSACTION;
CREATE TABLE gw_batches (
    id TEXT PRIMARY KEY, graph TEXT NOT NULL, label TEXT, size BIGINT NOT NULL, created DOUBLE PRECISION NOT NULL
);
INSERT INTO "gw_batches" VALUES('06746fe4b5c84da1','everything',NULL,1,1.79906263465325307838e+09);
CREATE TABLE gw_budgets (
    name TEXT PRIMARY KEY, max_calls BIGINT, max_tokens BIGINT, max_cost DOUBLE PRECISION,
    calls BIGINT NOT NULL, tokens BIGINT NOT NULL, cost DOUBLE PRECISION NOT NULL
);
CREATE TABLE gw_calls (
    id INTEGER PRIMARY KEY, run BIGINT NOT NULL, epoch BIGINT NOT NULL, place TEXT NOT NULL, round INTEGER NOT NULL,
    ask TEXT NOT NULL, request TEXT NOT NULL, node TEXT NOT NULL, role TEXT NOT NULL, model TEXT NOT NULL,
    preamble TEXT NOT NULL,
    started DOUBLE PRECISION NOT NULL, ended DOUBLE PRECISION, reused INTEGER NOT NULL DEFAULT 0,
    input_tokens BIGINT NOT NULL DEFAULT 0, output_tokens BIGINT NOT NULL DEFAULT 0, cost DOUBLE PRECISION,
    category TEXT, error TEXT, retry_at DOUBLE PRECISION, messages TEXT NOT NULL, reply TEXT
);
INSERT INTO "gw_calls" VALUES(1,1,0,'answer#1',0,'a1b4d6f9977d4f12fec6c169-1','93fa25514ff68b6eb8eacb72','answer','default','scripted','7d26d843020caa56d0a5a469',1.79906263457833194736e+09,1.79906263459296751018e+09,0,2,2,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["Answer 1"]}]','"{\"text\":\"Answer 1\"}"');
INSERT INTO "gw_calls" VALUES(2,1,0,'ask_twice#1',0,'75a114a44534f219c150a721-1','d230844b9f1648ad0c25765d','ask_twice','default','scripted','7d26d843020caa56d0a5a469',1.79906263460519051547e+09,1.7990626346168205738e+09,0,1,1,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["one"]}]','"{\"text\":\"one\"}"');
INSERT INTO "gw_calls" VALUES(3,1,0,'ask_twice#1',0,'d9f2f0037e9c3db0780e7f89-1','0393f5d81187160b09360b7f','ask_twice','default','scripted','7d26d843020caa56d0a5a469',1.79906263462086200713e+09,1.79906263463278412819e+09,0,1,1,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["two"]}]','"{\"text\":\"two\"}"');
INSERT INTO "gw_calls" VALUES(4,3,0,'answer#1',0,'baeb294cc21f120553e1c9cd-1','6f4593b9c87756e8e20bb86b','answer','default','scripted','7d26d843020caa56d0a5a469',1.79906263469598293302e+09,1.79906263471268773081e+09,0,0,0,0.0,'refused','no',NULL,'[{"role": "user", "parts": ["Answer 0"]}]',NULL);
INSERT INTO "gw_calls" VALUES(5,4,0,'answer#1',0,'281cd2aa4f6d9086bbe66bc6-1','372ef02bf55f9bdab36f8012','answer','default','scripted','7d26d843020caa56d0a5a469',1.79906263627478337288e+09,1.79906263628898525235e+09,0,2,2,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["Answer 2"]}]','"{\"text\":\"Answer 2\"}"');
INSERT INTO "gw_calls" VALUES(6,4,0,'ask_twice#1',0,'75a114a44534f219c150a721-1','d230844b9f1648ad0c25765d','ask_twice','default','scripted','7d26d843020caa56d0a5a469',1.79906263629734754563e+09,1.79906263630829763413e+09,0,1,1,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["one"]}]','"{\"text\":\"one\"}"');
INSERT INTO "gw_calls" VALUES(7,5,0,'answer#1',0,'51486343b8b77965b064490d-1','7128c2a9f130622c1096421b','answer','default','scripted','7d26d843020caa56d0a5a469',1.79906263642516756062e+09,1.79906263642892861364e+09,0,2,2,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["Answer 3"]}]','"{\"text\":\"Answer 3\"}"');
INSERT INTO "gw_calls" VALUES(8,5,0,'ask_twice#1',0,'75a114a44534f219c150a721-1','d230844b9f1648ad0c25765d','ask_twice','default','scripted','7d26d843020caa56d0a5a469',1.79906263643052244187e+09,1.79906263643719935415e+09,0,1,1,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["one"]}]','"{\"text\":\"one\"}"');
INSERT INTO "gw_calls" VALUES(9,5,0,'ask_twice#1',0,'d9f2f0037e9c3db0780e7f89-1','0393f5d81187160b09360b7f','ask_twice','default','scripted','7d26d843020caa56d0a5a469',1.79906263643908119207e+09,1.79906263644556570048e+09,0,1,1,0.0,NULL,NULL,NULL,'[{"role": "user", "parts": ["two"]}]','"{\"text\":\"two\"}"');
CREATE TABLE gw_dead_letters (
    id INTEGER PRIMARY KEY AUTOINCREMENT, run BIGINT NOT NULL, place TEXT NOT NULL, node TEXT NOT NULL, category TEXT NOT NULL,
    status TEXT NOT NULL, created DOUBLE PRECISION NOT NULL, ends TEXT NOT NULL, redriven_as TEXT, type TEXT,
    reason TEXT NOT NULL, value TEXT
);
INSERT INTO "gw_dead_letters" VALUES(1,3,'answer#1','answer','refused','open',1.79906263472089958193e+09,'failed',NULL,'Ticket','scripted: no','{"n":0,"text":""}');
CREATE TABLE gw_files (sha256 TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE gw_journal (
    id INTEGER PRIMARY KEY, run BIGINT NOT NULL, kind TEXT NOT NULL, place TEXT NOT NULL, node TEXT NOT NULL,
    outcome TEXT NOT NULL, next TEXT, note TEXT, started DOUBLE PRECISION NOT NULL, ended DOUBLE PRECISION NOT NULL,
    data TEXT
);
INSERT INTO "gw_journal" VALUES(1,1,'step','prepare#1','prepare','None','split',NULL,1.7990626345763273239e+09,1.79906263457658171654e+09,NULL);
INSERT INTO "gw_journal" VALUES(2,1,'step','split#1','split','list[Item]','answer',NULL,1.79906263457675361636e+09,1.79906263457687115667e+09,'[{"n":0}]');
INSERT INTO "gw_journal" VALUES(3,1,'step','answer#1','answer','Answer','ask_twice',NULL,1.79906263457703781121e+09,1.79906263460477232937e+09,'{"text":"Answer 1"}');
INSERT INTO "gw_journal" VALUES(4,1,'step','ask_twice#1','ask_twice','Answer','look',NULL,1.79906263460489106173e+09,1.79906263464468407636e+09,'{"text":"onetwo"}');
INSERT INTO "gw_journal" VALUES(5,3,'step','prepare#1','prepare','None','split',NULL,1.79906263469507026668e+09,1.79906263469520330423e+09,NULL);
INSERT INTO "gw_journal" VALUES(6,3,'step','split#1','split','list[Item]','answer',NULL,1.79906263469538116456e+09,1.79906263469544100766e+09,'[]');
INSERT INTO "gw_journal" VALUES(7,3,'failure','answer#1','answer','refused',NULL,NULL,1.79906263469557762147e+09,1.79906263472087025643e+09,'{"node": "answer", "reason": "scripted: no"}');
INSERT INTO "gw_journal" VALUES(8,4,'step','prepare#1','prepare','None','split',NULL,1.79906263626504540442e+09,1.79906263626531505578e+09,NULL);
INSERT INTO "gw_journal" VALUES(9,4,'step','split#1','split','list[Item]','answer',NULL,1.79906263626559376721e+09,1.79906263626574850086e+09,'[{"n":0},{"n":1}]');
INSERT INTO "gw_journal" VALUES(10,4,'step','answer#1','answer','Answer','ask_twice',NULL,1.799062636268930912e+09,1.79906263629684591296e+09,'{"text":"Answer 2"}');
INSERT INTO "gw_journal" VALUES(11,5,'step','prepare#1','prepare','None','split',NULL,1.79906263641702556608e+09,1.79906263641727018351e+09,NULL);
INSERT INTO "gw_journal" VALUES(12,5,'step','split#1','split','list[Item]','answer',NULL,1.79906263641755294804e+09,1.79906263641768789291e+09,'[{"n":0},{"n":1},{"n":2}]');
INSERT INTO "gw_journal" VALUES(13,5,'step','answer#1','answer','Answer','ask_twice',NULL,1.79906263641786694522e+09,1.79906263643013072019e+09,'{"text":"Answer 3"}');
INSERT INTO "gw_journal" VALUES(14,5,'step','ask_twice#1','ask_twice','Answer','look',NULL,1.7990626364302356243e+09,1.79906263644923639297e+09,'{"text":"onetwo"}');
INSERT INTO "gw_journal" VALUES(15,5,'step','look#1','look','accept','save',NULL,1.79906263647445654866e+09,1.79906263647450184823e+09,'{"judged": "Answer", "reason": "Accepted by root.", "score": null, "edit": null}');
INSERT INTO "gw_journal" VALUES(16,5,'step','save#1','save','None','charge',NULL,1.79906263647456502916e+09,1.79906263647524094582e+09,NULL);
INSERT INTO "gw_journal" VALUES(17,5,'start','charge#1','charge','',NULL,NULL,1.79906263648066425328e+09,1.79906263648078489298e+09,'"0b3b34d52f0ad5e938724a25"');
INSERT INTO "gw_journal" VALUES(18,5,'step','charge#1','charge','None','mail',NULL,1.79906263648066425328e+09,1.79906263648369383811e+09,NULL);
INSERT INTO "gw_journal" VALUES(19,5,'start','mail#1','mail','',NULL,NULL,1799062636.48476,1.7990626364848480225e+09,'"05b2edc07b686d6c9c8d2894"');
INSERT INTO "gw_journal" VALUES(20,5,'step','mail#1','mail','None','work',NULL,1799062636.48476,1.79906263648945975307e+09,NULL);
INSERT INTO "gw_journal" VALUES(21,5,'step','work#1[0]/work#1','work/work','Done','END',NULL,1.79906263649334836008e+09,1.7990626364935219288e+09,'{"n":0}');
INSERT INTO "gw_journal" VALUES(22,5,'step','work#1[1]/work#1','work/work','Done','END',NULL,1.79906263649365019794e+09,1.79906263649371051787e+09,'{"n":1}');
CREATE TABLE gw_meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "gw_meta" VALUES('id','b3af29153b56c88d');
INSERT INTO "gw_meta" VALUES('format','1');
CREATE TABLE gw_preambles (id TEXT PRIMARY KEY, data TEXT NOT NULL);
INSERT INTO "gw_preambles" VALUES('7d26d843020caa56d0a5a469','{"system": null, "temperature": null, "max_tokens": null, "schema": {"properties": {"text": {"title": "Text", "type": "string"}}, "required": ["text"], "title": "Answer", "type": "object"}, "examples": []}');
CREATE TABLE gw_reviews (
    id INTEGER PRIMARY KEY AUTOINCREMENT, run BIGINT NOT NULL, place TEXT NOT NULL, node TEXT NOT NULL, kind TEXT NOT NULL,
    status TEXT NOT NULL, created DOUBLE PRECISION NOT NULL, deadline DOUBLE PRECISION, decided_by TEXT,
    decided_at DOUBLE PRECISION, note TEXT, type TEXT, reason TEXT NOT NULL, value TEXT, given TEXT, edit TEXT
);
INSERT INTO "gw_reviews" VALUES(1,1,'look#1','look','gate','open',1.79906263464484596249e+09,NULL,NULL,NULL,NULL,'Answer','','{"text":"onetwo"}','{}',NULL);
INSERT INTO "gw_reviews" VALUES(2,5,'look#1','look','gate','accepted',1.79906263644939422609e+09,NULL,'root',1.79906263645818638797e+09,NULL,'Answer','','{"text":"onetwo"}','{}',NULL);
CREATE TABLE gw_run_files (run BIGINT NOT NULL, sha256 TEXT NOT NULL, PRIMARY KEY (run, sha256));
CREATE TABLE gw_runs (
    key INTEGER PRIMARY KEY, graph TEXT NOT NULL, id TEXT NOT NULL, version TEXT NOT NULL, batch TEXT,
    status TEXT NOT NULL, owner TEXT, epoch BIGINT NOT NULL DEFAULT 0, wake_at DOUBLE PRECISION,
    digest TEXT NOT NULL, created DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL,
    calls BIGINT NOT NULL DEFAULT 0, input_tokens BIGINT NOT NULL DEFAULT 0, output_tokens BIGINT NOT NULL DEFAULT 0,
    cost DOUBLE PRECISION DEFAULT 0, parent BIGINT, link TEXT, focus TEXT, replaced INTEGER NOT NULL DEFAULT 0,
    node TEXT, reason TEXT, summary TEXT, output TEXT, input TEXT
);
INSERT INTO "gw_runs" VALUES(1,'everything','1','18b16d18c77b0915f819a589',NULL,'waiting',NULL,1,NULL,'2bfd14f43d17fc7cea24',1.79906263457115602496e+09,1.79906263464858603472e+09,3,4,4,0.0,NULL,NULL,NULL,0,'look','look waits for review 1.','[["prepare", "split", "answer", "ask_twice", "look"], [], [], []]',NULL,'{"n":1,"text":""}');
INSERT INTO "gw_runs" VALUES(2,'everything','-4','18b16d18c77b0915f819a589','06746fe4b5c84da1','queued',NULL,0,NULL,'0a9bd4ce2125ddd38d85',1.79906263465325307838e+09,1.79906263465325307838e+09,0,0,0,0.0,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'{"n":-4,"text":""}');
INSERT INTO "gw_runs" VALUES(3,'everything','0','18b16d18c77b0915f819a589',NULL,'failed',NULL,1,NULL,'f3013f933b9fb80ab6d9',1.79906263468822050092e+09,1.79906263472126245498e+09,1,0,0,0.0,NULL,NULL,NULL,0,'answer','answer failed (refused): scripted: no','[["prepare", "split", "answer"], [], [], []]',NULL,'{"n":0,"text":""}');
INSERT INTO "gw_runs" VALUES(4,'everything','2','18b16d18c77b0915f819a589',NULL,'running','e8e520548d22417d',0,NULL,'363379742f80b51bdb92',1.79906263624961018565e+09,1.79906263624961018565e+09,2,3,3,0.0,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'{"n":2,"text":""}');
INSERT INTO "gw_runs" VALUES(5,'everything','3','18b16d18c77b0915f819a589',NULL,'running','0fe61870f3581cc7',2,NULL,'215ddd5567ca2590efd4',1.79906263640962815284e+09,1.79906263645319151878e+09,3,4,4,0.0,NULL,NULL,NULL,0,'look','look waits for review 2.','[["prepare", "split", "answer", "ask_twice", "look"], [], [], []]',NULL,'{"n":3,"text":""}');
CREATE TABLE gw_versions (
    id TEXT PRIMARY KEY, graph TEXT NOT NULL, target TEXT, code TEXT NOT NULL, models TEXT NOT NULL,
    shape TEXT NOT NULL, has_effects INTEGER NOT NULL
);
INSERT INTO "gw_versions" VALUES('18b16d18c77b0915f819a589','everything','tests.engine.crashing:everything','c9e32b394b4b3f6331bef515','{"default": {"chosen": true, "models": [{"model": "scripted"}]}}','{"nodes": {"prepare": "node", "split": "node", "answer": "llm", "ask_twice": "node", "look": "gate", "save": "effect", "charge": "effect", "mail": "effect", "work": "each", "gather": "node", "work/work": "node"}, "edges": [{"graph": "", "origin": "START", "target": "prepare", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "prepare", "target": "split", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "split", "target": "answer", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "answer", "target": "ask_twice", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "ask_twice", "target": "look", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "look", "target": "save", "label": "accept", "conditional": true, "loop": null, "attempts": null}, {"graph": "", "origin": "look", "target": "DEAD_LETTER", "label": "reject", "conditional": true, "loop": null, "attempts": null}, {"graph": "", "origin": "save", "target": "charge", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "charge", "target": "mail", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "mail", "target": "work", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "work", "target": "gather", "label": "", "conditional": false, "loop": null, "attempts": null}, {"graph": "", "origin": "gather", "target": "END", "label": "", "conditional": false, "loop": null, "attempts": null}], "gates": {"look": "review"}, "limits": {"work": 3}, "reducers": [], "fields": ["Answer.text: str", "Done.n: int", "Item.n: int", "Missed.index: int", "Missed.node: str", "Missed.reason: str", "Ticket.n: int", "Ticket.text: str (optional)", "Total.done: list", "Total.missed: list (optional)"], "calls": [1, 3, 176]}',1);
CREATE TABLE saved (text TEXT);
INSERT INTO "saved" VALUES('onetwo');
CREATE UNIQUE INDEX gw_runs_id ON gw_runs (id, graph);
CREATE INDEX gw_runs_status ON gw_runs (status, key);
CREATE INDEX gw_runs_tally ON gw_runs (graph, batch, status, replaced, calls, cost);
CREATE INDEX gw_runs_batch ON gw_runs (batch) WHERE batch IS NOT NULL;
CREATE INDEX gw_runs_parent ON gw_runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX gw_runs_due ON gw_runs (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX gw_journal_run ON gw_journal (run, id);
CREATE INDEX gw_calls_run ON gw_calls (run, id);
CREATE INDEX gw_reviews_run ON gw_reviews (run);
CREATE INDEX gw_reviews_status ON gw_reviews (status, id);
CREATE INDEX gw_dead_letters_run ON gw_dead_letters (run);
CREATE INDEX gw_dead_letters_status ON gw_dead_letters (status, id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('gw_reviews',2);
INSERT INTO "sqlite_sequence" VALUES('gw_dead_letters',1);
COMMIT;
